//! Keeps a project's own `node_modules/.bin/omp` out of a run. Package managers put that folder first
//! on `PATH`, and the omp in it would have the user's home and keys.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use fake_omp::shared::stand_in::{MISSING_OVERLAY, OVERLAYS};
use ompkit_protocol::file::{self, Mode};
use ompkit_protocol::text::decode;
use serde_json::Value;

use super::PRIVATE;

/// npm, pnpm and Yarn 1 run a script with the shell that this names.
const SCRIPT_SHELL: &str = "npm_config_script_shell";

/// Puts the first `omp` of ours, a fixture's or the run's, in front again, and goes on as a shell.
const PUT_OURS_FIRST: &str = r#"#!/bin/sh
set -f; IFS=:
for folder in $PATH; do
  if [ -e "$folder/.ompkit" ] || [ -e "$folder/.fixture.json" ]; then PATH=$folder:$PATH; break; fi
done
"#;

/// The `omp` that a package manager would find from the current folder.
fn installed() -> Option<PathBuf> {
    nearest("node_modules/.bin/omp")
}

fn nearest(name: &str) -> Option<PathBuf> {
    let cwd = env::current_dir().ok()?;
    let mut paths = cwd.ancestors().map(|folder| folder.join(name));
    paths.find(|path| path.exists())
}

/// Writes the shells into the stand-in's folder, and gives the variables for the command.
pub(super) fn displace(folder: &Path) -> io::Result<Vec<(&'static str, OsString)>> {
    let mut variables = Vec::new();
    if cfg!(unix) {
        let shell = folder.join(PRIVATE).join("sh");
        write_shell(&shell, &configured_shell().unwrap_or("/bin/sh".into()))?;
        variables.push((SCRIPT_SHELL, shell.into()));
    }
    if installed().is_some() {
        // `bun run` takes the first bash on PATH, and has no setting for it.
        if cfg!(unix)
            && let Ok(bash) = which::which("bash")
        {
            write_shell(&folder.join("bash"), bash.as_ref())?;
        }
        // For the ways to it that we do not know of.
        variables.push((OVERLAYS, folder.join(PRIVATE).join(MISSING_OVERLAY).into()));
    }
    Ok(variables)
}

fn write_shell(path: &Path, shell: &OsStr) -> io::Result<()> {
    let shell = shlex::bytes::try_quote(shell.as_encoded_bytes()).map_err(io::Error::other)?;
    let script = [PUT_OURS_FIRST.as_bytes(), b"exec ", &shell, b" \"$@\"\n"];
    file::replace(path, &script.concat(), Mode::Executable)
}

/// The user's own choice of a shell for scripts.
fn configured_shell() -> Option<OsString> {
    let in_file = |path: PathBuf| {
        let text = decode(&fs::read(path).ok()?).into_owned();
        let mut settings = text.lines().filter_map(|line| line.split_once('='));
        let (_, shell) = settings.rfind(|(key, _)| key.trim() == "script-shell")?;
        Some(shell.trim().trim_matches('"').into())
    };
    let files = [
        nearest(".npmrc"),
        env::home_dir().map(|it| it.join(".npmrc")),
    ];
    let names = [SCRIPT_SHELL.into(), SCRIPT_SHELL.to_uppercase()];
    names
        .iter()
        .find_map(env::var_os)
        .or_else(|| files.into_iter().flatten().find_map(in_file))
}

/// Refuses a command that would put the project's omp first, and start no shell of ours after that.
pub(super) fn refuse_if_it_wins(program: &OsStr, args: &[OsString]) -> io::Result<()> {
    let Some(omp) = installed() else {
        return Ok(());
    };
    let words = args.iter().filter_map(|word| word.to_str());
    let mut words = words.filter(|word| !word.starts_with('-') && *word != "run");
    let action = words.next().unwrap_or_default();
    let runs_a_program = matches!(action, "exec" | "x" | "dlx")
        || (omp.with_file_name(action).is_file() && !is_script(action));
    let manager = Path::new(program).file_stem().unwrap_or_default();
    let wins = match manager.to_str().unwrap_or_default() {
        "npm" | "npx" | "pnpm" | "yarn" if cfg!(windows) => true,
        "bunx" | "pnpx" => true,
        "bun" | "pnpm" => runs_a_program,
        "yarn" => nearest(".yarnrc.yml").is_some(),
        _ => false,
    };
    if !wins {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "{} would put {} in front of the omp of this run, with your own home and keys. Start the test \
         program itself, as in `ompkit run -- node_modules/.bin/vitest run`, or put `ompkit run --` \
         inside the package's script",
        manager.display(),
        omp.display()
    )))
}

fn is_script(name: &str) -> bool {
    let bytes = nearest("package.json").and_then(|path| fs::read(path).ok());
    let manifest: Option<Value> = bytes.and_then(|bytes| decode(&bytes).parse().ok());
    manifest.is_some_and(|manifest| manifest["scripts"][name].is_string())
}
