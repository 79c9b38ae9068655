//! The faults that a driver is put through, and the verdict on what it did.

use std::io;

use fake_omp::scenario::{Builtin, Judged, Mode};

use crate::process::{Exit, Output};
use crate::report::Status;

/// A turn without a fault. A driver that fails on everything must not look good.
const CONTROL: &str = "plain";
const CONTROL_ANSWER: &str = "Hello there.";

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) shows: String,
    pub(super) must: String,
    answer: Option<String>,
    pub(super) judged: Judged,
    pub(super) prompt_bytes: usize,
}

/// The control, then the catalogue.
pub(super) fn rows() -> io::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for builtin in Builtin::all().filter(|builtin| builtin.mode == Mode::Print) {
        let scenario = builtin.parse().map_err(io::Error::other)?;
        let row = Row {
            name: builtin.name,
            shows: scenario.shows.clone(),
            must: "print the answer".into(),
            answer: None,
            judged: Judged::Always,
            prompt_bytes: 0,
        };
        if builtin.name == CONTROL {
            let answer = Some(CONTROL_ANSWER.into());
            rows.insert(0, Row { answer, ..row });
        } else if let Some(driver) = scenario.driver {
            rows.push(Row {
                must: driver.must,
                answer: driver.answer,
                judged: driver.judged,
                prompt_bytes: driver.prompt_bytes.unwrap_or(0),
                ..row
            });
        }
    }
    Ok(rows)
}

pub(super) fn verdict(row: &Row, output: &Output, left_running: usize) -> Status {
    let (is_right, outcome) = match &row.answer {
        Some(answer) => (
            output.exit == Ok(Exit::Code(0))
                && output.stdout.trim_ascii() == answer.as_bytes().trim_ascii(),
            format!("exit 0 with {}", quoted(answer.as_bytes())),
        ),
        None => (
            matches!(output.exit, Ok(Exit::Code(code)) if code != 0),
            "a non-zero exit".into(),
        ),
    };
    let got = match left_running {
        0 if is_right => return Status::Passed,
        0 => did(output),
        count => format!(
            "{}, and {count} of omp's processes left running",
            did(output)
        ),
    };
    let expected = format!("{outcome}: a driver must {}", row.must);
    Status::Failed { expected, got }
}

pub(super) fn did(output: &Output) -> String {
    match output.exit {
        Ok(exit) => format!("{exit} with {}", quoted(&output.stdout)),
        Err(late) => format!("no exit: {late}, with {}", quoted(&output.stdout)),
    }
}

fn quoted(bytes: &[u8]) -> String {
    const SHOWN_CHARS: usize = 200;
    let text = String::from_utf8_lossy(bytes.trim_ascii());
    match text.char_indices().nth(SHOWN_CHARS) {
        _ if text.is_empty() => "nothing on stdout".into(),
        Some((end, _)) => format!("{:?}… ({} bytes)", &text[..end], text.len()),
        None => format!("{text:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::TimedOut;
    use rstest::rstest;

    const HUNG: Result<Exit, TimedOut> = Err(TimedOut(std::time::Duration::from_secs(30)));

    #[rstest]
    #[case::answer("lingers", Ok(Exit::Code(0)), "Review: looks good.\n", true)]
    #[case::with_chatter("lingers", Ok(Exit::Code(0)), "Hm. Review: looks good.", false)]
    #[case::answer_then_hang("lingers", HUNG, "Review: looks good.", false)]
    #[case::refusal("length", Ok(Exit::Code(3)), "Review: looks go", true)]
    #[case::crash_is_no_refusal("length", Ok(Exit::Signal(11)), "", false)]
    #[case::hang_is_no_refusal("length", HUNG, "", false)]
    fn a_driver_must_answer_or_refuse_and_then_exit(
        #[case] fault: &str,
        #[case] exit: Result<Exit, TimedOut>,
        #[case] stdout: &str,
        #[case] passes: bool,
    ) {
        let row = rows().unwrap().into_iter().find(|row| row.name == fault);
        let (stdout, stderr) = (stdout.into(), String::new());
        let output = Output {
            exit,
            stdout,
            stderr,
        };
        assert_eq!(verdict(&row.unwrap(), &output, 0) == Status::Passed, passes);
    }
}
