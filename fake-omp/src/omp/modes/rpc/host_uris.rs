//! The URI schemes that the client serves to `read` and `write`.

use std::cell::RefCell;

use super::client::RpcClient;
use super::commands::Command;
use super::frame::CommandResult;
use super::questions::{Question, Subject};
use crate::omp::engine::tools::{READ, WRITE, written_size};
use crate::omp::engine::{Call, OnUpdate, Outcome};
use crate::omp::message::ToolOutput;
use crate::shared::files::{MAX_OUTPUT_BYTES, MAX_OUTPUT_LINES};
use crate::shared::json::{Json, Object, object};
use crate::shared::release::{EXACT_URI_SIZES, RESERVED_SCHEMES, Release};

#[derive(Clone)]
struct Scheme {
    name: String,
    writable: bool,
    immutable: bool,
}

#[derive(Default)]
pub(super) struct HostUris(RefCell<Vec<Scheme>>);

/// A call of `read` or `write` on one of the client's URIs.
pub(super) struct Access<'a> {
    call: &'a Call,
    url: &'a str,
    scheme: Scheme,
}

impl HostUris {
    /// Replaces them all, or on a mistake none.
    pub(super) fn set(&self, Command { server, fields, .. }: &Command) -> CommandResult {
        let Json::Array(definitions) = &fields["schemes"] else {
            return Err("undefined is not an object: the command needs a list of `schemes`".into());
        };
        let mut schemes = Vec::<Scheme>::new();
        for definition in definitions {
            let scheme = read_scheme(&server.world.release, definition)?;
            match schemes.iter_mut().find(|it| it.name == scheme.name) {
                Some(earlier) => *earlier = scheme,
                None => schemes.push(scheme),
            }
        }
        let names: Json = schemes.iter().map(|scheme| &scheme.name).collect();
        self.0.replace(schemes);
        Ok(object! {"schemes": names}.into())
    }

    pub(super) fn names(&self) -> Vec<String> {
        let schemes = self.0.borrow();
        schemes.iter().map(|scheme| scheme.name.clone()).collect()
    }

    pub(super) fn access<'a>(&self, call: &'a Call) -> Option<Access<'a>> {
        let url = call.args["path"].as_str();
        let url = url.filter(|_| call.name == READ.name || call.name == WRITE.name)?;
        let (name, schemes) = (url.split_once("://")?.0, self.0.borrow());
        let scheme = schemes
            .iter()
            .find(|scheme| scheme.name.eq_ignore_ascii_case(name))?;
        let scheme = scheme.clone();
        Some(Access { call, url, scheme })
    }
}

fn read_scheme(release: &Release, definition: &Json) -> Result<Scheme, String> {
    let given = definition["scheme"].as_str().unwrap_or_default();
    let name = given.trim().to_lowercase();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "+.-".contains(c);
    if name.is_empty() {
        Err("Host URI scheme must be a non-empty string".into())
    } else if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(allowed) {
        Err(format!(
            "Host URI scheme contains invalid characters: {given}"
        ))
    } else if release.knows(RESERVED_SCHEMES, &name) {
        Err(format!("Host URI scheme is reserved by OMP: {name}://"))
    } else {
        Ok(Scheme {
            name,
            writable: definition["writable"].is_true(),
            immutable: definition["immutable"].is_true(),
        })
    }
}

impl Access<'_> {
    pub(super) fn aborted(&self) -> String {
        format!("Host URI {} for {} was aborted", self.call.name, self.url)
    }

    pub(super) async fn run(
        self,
        client: &RpcClient,
        numbers_lines: bool,
        on_update: OnUpdate<'_>,
    ) -> Outcome {
        let outcome = if self.call.name == READ.name {
            self.read(client, numbers_lines).await
        } else {
            self.write(client, on_update).await
        };
        outcome.unwrap_or_else(Outcome::thrown)
    }

    fn ask<'a>(&self, client: &'a RpcClient, content: Option<&str>) -> Question<'a> {
        let request = object! {"operation": &self.call.name, "url": self.url, "content": content};
        Question::send(client, Subject::Uri, request)
    }

    async fn answer(&self, mut question: Question<'_>) -> Result<Object, String> {
        let answer = question.answer().await;
        let answer = answer.ok_or("RPC client disconnected before host URI request completed")?;
        if !answer["isError"].is_true() {
            return Ok(answer);
        }
        let said = |key| answer[key].as_text();
        let plain = || format!("Host URI {} failed for {}", self.call.name, self.url);
        let said = said("error").or(said("content"));
        Err(said.map_or_else(plain, String::from))
    }

    async fn read(&self, client: &RpcClient, numbers_lines: bool) -> Result<Outcome, String> {
        let answer = self.answer(self.ask(client, None)).await?;
        let content = answer["content"].as_str().unwrap_or_default();
        let shown = content.strip_suffix('\n').unwrap_or(content);
        let is_empty = content.is_empty() && client.world.release.has(EXACT_URI_SIZES);
        let lines: Vec<_> = shown.split('\n').filter(|_| !is_empty).collect();
        if lines.len() > MAX_OUTPUT_LINES || content.len() > MAX_OUTPUT_BYTES {
            let what = "reading over 3000 lines or 50 KiB from a URI of the host";
            return client.world.refuse(what).await;
        }
        let numbers = (1..=lines.len()).collect::<Json>();
        let details = object! {
            "contentType": answer["contentType"].as_str().unwrap_or("text/plain"),
            "totalLines": lines.len(),
            "displayContent": (!is_empty).then(|| object! {"text": shown, "startLine": 1, "lineNumbers": numbers}),
            "meta": object! {"source": object! {"type": "internal", "value": self.url}},
        };
        let immutable = match answer["immutable"] {
            Json::Bool(immutable) => immutable,
            _ => self.scheme.immutable,
        };
        let numbered = (1..).zip(&lines).map(|(n, line)| format!("{n}:{line}"));
        let text = match (is_empty, immutable || !numbers_lines) {
            (true, _) => "Line 1 is beyond the end of an empty resource.".into(),
            (false, true) => shown.into(),
            (false, false) => numbered.collect::<Vec<_>>().join("\n"),
        };
        Ok(Outcome::ok(text, details))
    }

    async fn write(&self, client: &RpcClient, on_update: OnUpdate<'_>) -> Result<Outcome, String> {
        let (release, url) = (&client.world.release, self.url);
        if !self.scheme.writable {
            let why = format!("{}:// URLs are read-only", self.scheme.name);
            return Err(if release.has(EXACT_URI_SIZES) {
                format!(
                    "Tool \"{}\" is blocked by tool policy.\nReason: {why}",
                    WRITE.name
                )
            } else {
                format!("{why} for write.")
            });
        }
        let content = self.call.text("content");
        let size = written_size(release, content);
        let question = self.ask(client, Some(content));
        // The call's start is announced in between.
        tokio::task::yield_now().await;
        let text = format!("Writing {size} bytes to {url}...");
        on_update(&ToolOutput::new(text, object! {}));
        self.answer(question).await?;
        let text = format!("Successfully wrote {size} bytes to {url}");
        Ok(Outcome::ok(text, object! {}))
    }
}
