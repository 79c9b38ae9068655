//! The first page of `--help`, which lists the commands by job. clap has one heading for them all.

use std::fmt::Write;

use clap::Command;

const JOBS: [(&str, &[&str]); 6] = [
    ("Test your program", &["run", "judge", "scenarios"]),
    ("Hear of changes in omp", &["check", "accept"]),
    ("Reproduce a bug", &["show", "record", "shrink"]),
    ("Get an agent's answer", &["ask", "extract", "agents"]),
    (
        "Control omp's subagents",
        &["launch", "children", "extension"],
    ),
    ("Set up your shell", &["completions"]),
];

pub(crate) fn by_job(ompkit: Command) -> Command {
    let header = ompkit.get_styles().get_header();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n\n");
    for (job, names) in JOBS {
        let commands = names.iter().flat_map(|name| ompkit.find_subcommand(name));
        let list = Command::new(job)
            .subcommands(
                commands
                    .zip(0..)
                    .map(|(it, at)| it.clone().display_order(at)),
            )
            .disable_help_subcommand(true)
            .help_template("{subcommands}")
            .render_help();
        let _ = writeln!(template, "{header}{job}:{header:#}\n{}", list.ansi());
    }
    let _ = write!(
        template,
        "{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    ompkit.help_template(template)
}
