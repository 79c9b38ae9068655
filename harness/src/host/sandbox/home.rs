//! A home in which real omp knows only the scripted model, and reaches nothing else.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use fake_omp::shared::release::Release;
use fake_omp::shared::scenario::{self, Scenario};
use serde_json::{Value, json};

use super::dead_end::DeadEnd;
use crate::host::model::{Model, Setup};
use crate::host::target::Target;

/// Its servers stop when it is dropped. The folders are its maker's to remove.
pub(crate) struct Home {
    pub(crate) model: Model,
    root: PathBuf,
    cache: PathBuf,
    dead_end: DeadEnd,
    /// The name of a variable by which a daemon that omp has started in this home is found.
    mark: String,
    is_real: bool,
    /// Filler text is not to be taken for a model's loop.
    lets_text_repeat: bool,
}

/// omp leaves its daemon running for the user's next session, and this home has none.
impl Drop for Home {
    fn drop(&mut self) {
        #[cfg(unix)]
        if self.is_real {
            ompkit_protocol::process::daemon::kill_marked(&self.mark);
        }
    }
}

impl Home {
    /// Makes `home` and `tmp` in `root`.
    pub(crate) async fn new(
        root: &Path,
        target: &Target,
        scenario: Scenario,
        setup: Setup,
    ) -> io::Result<Self> {
        let agent = root.join("home/.omp/agent");
        fs::create_dir_all(&agent)?;
        fs::create_dir_all(root.join("tmp"))?;
        // A single-file omp unpacks 346 MB of native code there, each file by a rename.
        #[cfg(unix)]
        if let natives = target.cache.join("natives")
            && fs::create_dir_all(&natives).is_ok()
        {
            super::link(natives, root.join("home/.omp/natives"))?;
        }
        // JSON is YAML too.
        let mut config = config(&scenario, &setup.models);
        // A language server runs the project's own build scripts, and answers by what is installed.
        if setup.stage.is_some() {
            config["lsp"] = json!({"diagnosticsOnWrite": false});
            for (table, keys) in scenario.guards_off() {
                for (key, value) in keys.as_object().into_iter().flatten() {
                    config[&table][key] = value.clone();
                }
            }
        }
        fs::write(agent.join("config.yml"), config.to_string())?;
        let lets_text_repeat =
            !target.fake && setup.stage.is_some() && scenario.settings.loop_guard != Some(true);
        let retries = super::retries::measure(target, &scenario).await?;
        let model = Model::start(scenario, retries, setup).await?;
        let release = Release::named(&target.version).unwrap_or_default();
        fs::write(
            agent.join("models.yml"),
            models(&model, &release).to_string(),
        )?;
        Ok(Self {
            model,
            root: root.into(),
            cache: target.cache.clone(),
            dead_end: DeadEnd::start().await?,
            mark: format!(
                "OMPKIT_HOME_{:016X}",
                getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?
            ),
            is_real: !target.fake,
            lets_text_repeat,
        })
    }

    /// The proxy that refuses everything.
    pub(crate) fn dead_end(&self) -> SocketAddr {
        self.dead_end.address()
    }

    /// What omp's environment must hold. Beside the model, it may reach the `allowed` hosts.
    pub(crate) fn variables(&self, allowed: Option<String>) -> Vec<(&str, OsString)> {
        let model = self.model.addresses().iter().map(ToString::to_string);
        let proxies = self
            .dead_end
            .variables(&model.chain(allowed).collect::<Vec<_>>());
        let mut variables = vec![
            ("HOME", self.root.join("home").into()),
            (&self.mark, "1".into()),
            ("TMPDIR", self.root.join("tmp").into()),
            // omp never sends a request for the cloud's metadata through a proxy.
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            // After 19.2 a new home's credentials are otherwise locked with a key in the user's keychain.
            ("OMP_AUTH_ENCRYPT", "0".into()),
            (
                "BUN_RUNTIME_TRANSPILER_CACHE_PATH",
                self.cache.join("code-cache").into(),
            ),
        ];
        if self.lets_text_repeat {
            // The setting turns off only one of omp's two guards (18.3.4).
            variables.push(("PI_NO_THINKING_LOOP_GUARD", "1".into()));
        }
        variables.extend(proxies.into_iter().map(|(name, text)| (name, text.into())));
        variables
    }
}

fn config(scenario: &Scenario, models: &[scenario::Model]) -> Value {
    let mut config = scenario::config_of_a_run(models.first());
    for (table, settings) in scenario.settings.omp_config() {
        config[table] = settings;
    }
    config
}

/// Every ability is written out, so that each release has the one that the fake has. From 18.21 omp
/// would also probe a model whose entry does not say whether it reasons.
fn entry(model: &scenario::Model, release: &Release) -> Value {
    let (abilities, cost) = (model.abilities(release), model.cost);
    let mut entry = json!({
        "id": model.id,
        "contextWindow": abilities.context_window,
        "maxTokens": abilities.max_tokens,
        "reasoning": abilities.reasons,
        "input": abilities.inputs(),
        // Prices of 0 are written too, or a name that omp knows would get its real prices.
        "cost": {
            "input": cost.input, "output": cost.output,
            "cacheRead": cost.cache_read, "cacheWrite": cost.cache_write,
        },
    });
    if !abilities.levels.is_empty() && !abilities.has_omps_levels {
        entry["thinking"] = json!({"mode": model.thinking_mode(), "efforts": abilities.levels});
        if let Some(level) = abilities.default_level {
            entry["thinking"]["defaultLevel"] = json!(level);
        }
    }
    entry
}

fn models(scripted: &Model, release: &Release) -> Value {
    let (served, mut providers) = (scripted.served(), json!({}));
    for (model, url) in &served {
        let provider = &mut providers[&model.provider];
        if provider.is_null() {
            let api = model.api.as_str();
            *provider = json!({"baseUrl": url, "api": api, "auth": "none", "models": []});
        }
    }
    let served = served.into_iter().map(|(model, _)| model).collect();
    for model in scripted.scenario().offered_with(served, release) {
        let (provider, mut entry) = (&mut providers[&model.provider], entry(&model, release));
        if provider["api"] != model.api.as_str() {
            entry["api"] = model.api.as_str().into();
        }
        if let Some(models) = provider["models"].as_array_mut() {
            models.push(entry);
        }
    }
    json!({"providers": providers})
}
