//! `ompkit accept`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use ompkit_harness::alarm::baseline::{Choice, PendingChange, Review};
use ompkit_protocol::text::inert_line;

use crate::output;

/// Accept into a baseline the changes that `ompkit check` has found, without running omp again
///
/// On a terminal it asks about each change. Elsewhere it lists them, unless an option picks some.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ompkit accept omp.json
  ompkit accept omp.json --change 'tool `hub` is gone'
  ompkit accept omp.json --from reports --all

Exit status: 0 it did what was asked, 1 it only listed changes, 2 it could not run.")]
pub(crate) struct Args {
    /// The baseline. One that is not there yet is made
    #[arg(value_name = "FILE")]
    baseline: PathBuf,
    /// The run to accept: a file of `check --pending`, or the action's folder of reports [default: FILE.new]
    #[arg(long, value_name = "FILE|DIR")]
    from: Option<PathBuf>,
    /// Accept every change
    #[arg(long, conflicts_with_all = ["change", "check"])]
    all: bool,
    /// Accept the change with this id, or each one with this text in its line
    #[arg(long, value_name = "ID|TEXT", allow_hyphen_values = true,
          value_parser = clap::builder::NonEmptyStringValueParser::new())]
    change: Vec<String>,
    /// Accept all that one check shows
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    check: Vec<String>,
    /// List the changes with their ids, and accept none
    #[arg(long, conflicts_with_all = ["all", "change", "check"])]
    list: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut review = Review::open(&args.baseline, args.from.as_deref())?;
    let [old, new] = review.releases().map(|it| inert_line(it).into_owned());
    let changes = review.changes();
    let named = args.change.iter().map(|it| (Choice::Change(it), it));
    let named: Vec<_> = named
        .chain(args.check.iter().map(|it| (Choice::Check(it), it)))
        .collect();
    if args.all {
        review.accept(Choice::All);
    } else if !named.is_empty() {
        let mut accepted = Vec::new();
        for (choice, name) in named {
            if !review.has(choice) {
                bail!("`{name}` names no change, so none is accepted; --list shows them");
            }
            accepted.extend(review.accept(choice));
        }
        let lines = accepted
            .iter()
            .map(|it| format!("accepted  {}\n", inert_line(it)));
        output::result(lines.collect::<String>())?;
    } else if args.list || !io::stdin().is_terminal() {
        output::result(changes.iter().map(shown).collect::<String>())?;
        output::say(format_args!(
            "{} from omp {old} to {new}.",
            counted(changes.len())
        ));
        if !changes.is_empty() {
            output::say("Accept with --all, --change ID or --check NAME.");
        }
        return Ok(output::verdict(changes.is_empty()));
    } else {
        ask(&mut review, &changes)?;
    }
    let left = review.changes().len();
    review.save()?;
    let file = args.baseline.display();
    output::say(format_args!(
        "Saved {file}, with {} of omp {new} left to accept.",
        counted(left).to_lowercase()
    ));
    Ok(ExitCode::SUCCESS)
}

fn counted(changes: usize) -> String {
    match changes {
        0 => "No change".into(),
        1 => "1 change".into(),
        _ => format!("{changes} changes"),
    }
}

fn shown(change: &PendingChange) -> String {
    let (what, remarks) = (inert_line(&change.what), inert_line(&change.remarks));
    format!(
        "{}  {:<9} {what}\n{:18}{remarks}\n",
        change.id,
        change.severity.word(),
        ""
    )
}

fn ask(review: &mut Review, changes: &[PendingChange]) -> anyhow::Result<()> {
    for (change, number) in changes.iter().zip(1..) {
        output::result(format!("\n{}", shown(change)))?;
        loop {
            let keys = "[a]ccept, [s]kip, [d]etails, accept the [r]est, [q]uit";
            write!(io::stderr(), "{number}/{}: {keys}? ", changes.len())?;
            let mut answer = String::new();
            let has_ended = io::stdin().read_line(&mut answer)? == 0;
            match answer.trim() {
                "a" => drop(review.accept(Choice::Change(&change.id))),
                "s" => {}
                "d" => {
                    let lines = change
                        .details
                        .iter()
                        .map(|it| format!("  {}\n", inert_line(it)));
                    output::result(lines.collect::<String>())?;
                    continue;
                }
                "r" => {
                    for change in &changes[number - 1..] {
                        review.accept(Choice::Change(&change.id));
                    }
                    return Ok(());
                }
                key if key == "q" || has_ended => return Ok(()),
                _ => continue,
            }
            break;
        }
    }
    Ok(())
}
