//! `ompkit show`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result, bail, ensure};
use fake_omp::shared::mask::Masker;
use fake_omp::timeline::{Detail, Form, Mark, Source, Style, Timeline};
use ompkit::agent::{AgentKind, AgentOutput, Reader, WarningKind};
use ompkit_harness::commands::page;
use ompkit_protocol::file::{self, Mode};

use crate::extract::print::reason;
use crate::output;

/// Show a session, a stream, a log or a recording as a conversation
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ompkit show session.jsonl\n  \
                        ompkit show calls --html calls.html\n  \
                        omp -p --mode=json Hi | ompkit show -")]
pub(crate) struct Args {
    /// The file or folder, or - for stdin
    path: PathBuf,
    /// Write one page with a timeline and the raw frames, which needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Cut no text
    #[arg(long, conflicts_with = "html")]
    full: bool,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    if let Some(page) = &args.html {
        let is_input = dunce::canonicalize(page)
            .is_ok_and(|page| dunce::canonicalize(&args.path).is_ok_and(|input| page == input));
        ensure!(!is_input, "--html names the input; name a new file");
        let html = page::html(
            &args.path.to_string_lossy(),
            &read(&args.path, Detail::Frames)?,
        );
        file::replace(page, html.as_bytes(), Mode::Private)
            .with_context(|| format!("cannot write {}", page.display()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let style = Style {
        has_colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
        is_full: args.full,
        last_rows: None,
    };
    let detail = if args.full {
        Detail::Whole
    } else {
        Detail::Brief
    };
    for (place, timeline) in read(&args.path, detail)?.iter().enumerate() {
        let gap = if place == 0 { "" } else { "\n" };
        output::result(format!("{gap}{}", timeline.view(style)))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// All that `path` holds, marked with what `extract` says of it.
pub(crate) fn read(path: &Path, detail: Detail) -> Result<Vec<Timeline>> {
    ensure!(
        path != "-" || !io::stdin().is_terminal(),
        "name a file, or pipe omp's output in"
    );
    let (mut timelines, mut not_omps) = (Vec::new(), None);
    for source in Source::all(path)? {
        let mut reader = Reader::new(AgentKind::Omp);
        let mut timeline = source.read(detail, &mut |bytes| reader.push(bytes))?;
        let turn = reader.finish();
        if matches!(source, Source::File(_)) && !timeline.is_omps() {
            let mut warnings = turn.warnings.into_iter();
            let cause = warnings.find(|it| it.kind == WarningKind::NotAStream);
            not_omps = Some(cause.map_or("it is empty".into(), |it| it.message));
            continue;
        }
        add_verdict(&mut timeline, &turn);
        timelines.push(timeline);
    }
    if let Some(cause) = not_omps.filter(|_| timelines.is_empty()) {
        let cause = Masker::default().text(&cause);
        bail!(
            "{} is no stream, log or session of omp's: {cause}",
            path.display()
        );
    }
    Ok(timelines)
}

fn add_verdict(timeline: &mut Timeline, turn: &AgentOutput) {
    // It reads neither ACP nor plain text, and has no turn to judge where nothing was asked.
    let has_turn = timeline.last_reply().is_some() || timeline.form == Form::Session;
    if matches!(timeline.form, Form::Acp | Form::Text) || !has_turn {
        return;
    }
    for warning in &turn.warnings {
        // A log's own lines are no noise of omp's.
        if warning.kind != WarningKind::Noise || timeline.is_marked("stdout-noise") {
            timeline
                .marks
                .push(Mark::new("extract", warning.to_string()));
        }
    }
    if !turn.usable {
        let verdict = format!("no usable answer: {}: {}", turn.status, reason(turn));
        timeline.marks.push(Mark::new("extract", verdict));
    }
}
