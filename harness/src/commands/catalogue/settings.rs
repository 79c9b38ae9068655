//! omp's settings, from `omp config list`.

use serde_json::{Value, json};

use super::{Entries, LIMIT, stdout};
use crate::client::{NoPass, Outcome};
use crate::host::sandbox::Sandbox;
use crate::host::target::Target;

/// A default that is longer, as JSON, holds omp's sentences.
const MAX_DEFAULT_BYTES: usize = 400;

/// The facts are `group`, `form` (a type, or the choices with `|` between them) and `default`. A
/// default that is not kept is `unkept`.
pub(super) async fn take(target: &Target) -> Outcome<Entries> {
    let sandbox = Sandbox::new(target, "", LIMIT).await?;
    std::fs::remove_file(sandbox.path("home/.omp/agent/config.yml"))?;
    let described = stdout(&sandbox, &["config", "list", "--json"]).await?;
    let described: Value = described.parse().map_err(NoPass::could_not_run)?;
    let listed = stdout(&sandbox, &["config", "list"]).await?;
    let settings = described.as_object().into_iter().flatten();
    let entry = |(key, setting): (&String, &Value)| {
        let (before, row) = listed.split_once(&format!("\n  {key} = "))?;
        let group = before.lines().rfind(|line| line.starts_with('['))?;
        let form = row.lines().next()?.rsplit_once(" (")?.1.strip_suffix(')')?;
        let mut facts = json!({"group": group.trim_matches(['[', ']']), "form": form});
        match setting.get("value") {
            Some(long) if long.to_string().len() > MAX_DEFAULT_BYTES => {
                facts["unkept"] = true.into()
            }
            Some(default) => facts["default"] = default.clone(),
            None => {}
        }
        Some((key.clone(), facts))
    };
    let entries: Option<Entries> = settings.map(entry).collect();
    entries.ok_or_else(|| NoPass::failed("each setting in `omp config list`", &listed))
}
