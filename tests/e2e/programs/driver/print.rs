//! The driver in print mode.

use std::fs;

use tempfile::TempPath;

use super::events::Seen;
use super::omp::{GRACE, Omp};
use super::{Answer, has, require};

/// Also gives the file that holds the prompt, which goes when it is dropped.
fn start(mode: &[&str], prompt: &str) -> Answer<(Omp, TempPath)> {
    let file = tempfile::Builder::new().suffix(".md").tempfile();
    let file = file.unwrap().into_temp_path();
    fs::write(&file, prompt).unwrap();
    let mut words = Vec::new();
    if has("argv") {
        words.extend((!has("no-dashes")).then(|| "--".into()));
        words.push(prompt.into());
    } else if has("file") {
        words.push(format!("@{}", file.display()));
    }
    let mut omp = Omp::start(mode, &words)?;
    if has("mention") {
        omp.send(format!("Do as @{} says.", file.display()));
    } else if words.is_empty() || has("also-stdin") {
        omp.send(prompt.into());
    }
    if !has("open-stdin") {
        omp.close_stdin();
    }
    Ok((omp, file))
}

pub(super) fn text_mode(prompt: &str) -> Answer {
    let flags = ["-p", "--print-thoughts"];
    let (mut omp, _file) = start(&flags[..1 + usize::from(has("prints-thinking"))], prompt)?;
    let mut answer = String::new();
    while let Some(line) = omp.line(None)? {
        answer += &line;
    }
    require(omp.finish()?, "ignores-exit", "omp failed")?;
    Ok(answer)
}

pub(super) fn json_mode(prompt: &str) -> Answer {
    let (mut omp, _file) = start(&["-p", "--mode=json"], prompt)?;
    let (mut seen, mut patience) = (Seen::default(), None);
    while let Some(event) = omp.frame(patience)? {
        seen.observe(&event)?;
        if event["type"] == "agent_end" && has("first-agent-end") {
            break;
        }
        patience = (event["isTerminal"] == true && !has("waits-for-exit")).then_some(GRACE);
    }
    require(omp.finish()?, "ignores-exit", "omp failed")?;
    seen.answer()
}
