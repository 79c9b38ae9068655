//! The host link, seen through a tap in the sidecar's argv.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use ompkit_protocol::json;
use ompkit_protocol::schema::Schema;
use serde_json::Value;

use crate::alarm::check::Context;
use crate::client::frame::{items, only, shallow, text};
use crate::client::{NoPass, Outcome, ensure};

/// Copies each direction to a file. The token is in the first line alone, and reaches neither file
/// nor an argv: `read` and `printf` are built into the shell.
const SCRIPT: &str = r#"
PATH=$PATH:/usr/bin:/bin log=$1
shift
IFS= read -r init
printf '%s\n' "$init" | sed 's/"token":"[^"]*"/"token":"hidden"/' >"$log.fromHost"
{ printf '%s\n' "$init"; exec tee -a "$log.fromHost"; } | "$@" | tee "$log.toHost"
"#;

/// The fields of a row that do not depend on the instant of its last change.
const STEADY: &[&str] = &[
    "id",
    "name",
    "kind",
    "parentId",
    "status",
    "live",
    "historyAgent",
];

/// How many words the tap puts in front of the sidecar's argv.
pub(super) const WORDS: usize = 5;

/// The argv that runs `sidecar` behind a tap that writes to `log`.
pub(super) fn argv(log: &Path, sidecar: &[String]) -> Vec<String> {
    let tap: [_; WORDS] =
        ["/bin/sh", "-c", SCRIPT, "tap", &log.to_string_lossy()].map(String::from);
    [&tap, sidecar].concat()
}

/// Validates, counts and observes what passed through a tap that has ended.
pub(super) fn observe(cx: &Context, log: &Path) -> Outcome {
    let mut last_rows = BTreeMap::new();
    for direction in ["fromHost", "toHost"] {
        let bytes = fs::read(log.with_extension(direction)).unwrap_or_default();
        ensure(!bytes.is_empty(), format!("{direction} frames"), "none")?;
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            cx.count("link frames", 1);
            let frame: Value = json::parse(line)
                .map_err(|_| NoPass::failed("JSON on the link", String::from_utf8_lossy(line)))?;
            Schema::HostLink
                .validate_as(direction, &frame)
                .map_err(|why| NoPass::failed("a valid frame", format!("{why}\nin {frame}")))?;
            for row in [items(&frame["rows"]), items(&frame["changed"])].concat() {
                last_rows.insert(text(&row["id"]).to_owned(), only(&row, STEADY));
            }
            observe_frame(cx, &frame);
        }
    }
    let rows = last_rows.values();
    cx.names("last rows", rows.map(|it| it.to_string().replace('"', "")));
    Ok(())
}

fn observe_frame(cx: &Context, frame: &Value) {
    let kind = text(&frame["type"]);
    let detail = format!(
        "{}{}",
        text(&frame["op"]["name"]),
        text(&frame["outcome"]["status"])
    );
    // A call that meets a change in the registry is made again, in some runs and not in others.
    if detail == "moved" {
        return;
    }
    let label = format!("{kind} {detail}");
    let depth = match label.trim_end() {
        // Which states of a child are sent, and when, depends on how changes fall together.
        "adopt" | "rows" => 1,
        // omp's own message objects are observed where they reach a client.
        "reply messages" => 2,
        _ => 4,
    };
    cx.shape("link", label.trim_end(), &shallow(frame, depth));
    let hooks = frame["probe"].as_object().into_iter().flatten();
    let sound = hooks.filter(|(_, state)| *state == "ok");
    cx.names("hooks", sound.map(|(name, _)| name));
}
