//! The commands and skills that the fake refuses, and the images that it cannot encode.

use rstest::rstest;
use serde_json::{Value, json};

use super::omp::Omp;
use crate::support::Scratch;

fn prompt(message: &str) -> (&'static str, Value) {
    ("prompt", json!({ "message": message }))
}

#[rstest]
#[case::by_its_alias("unused", prompt("/worktree"), "omp's own command /wt")]
#[case::with_a_colon("unused", prompt("/force:bash"), "omp's own command /force")]
#[case::bundled_prompt("unused", prompt("/init"), "omp's own command /init")]
#[case::not_shadowed(
    ".omp/commands/review.md",
    prompt("/review"),
    "omp's own command /review"
)]
#[case::handlebars(".omp/commands/a.md", prompt("/a b"), "Handlebars in the command")]
#[case::program(
    ".claude/commands/a/index.ts",
    prompt("/a"),
    "commands/a is not modelled"
)]
#[case::program_in_the_list(".omp/commands/a/index.js", ("get_available_commands", json!({})), "commands/a")]
#[case::template(".omp/prompts/git/a.md", prompt("/a"), "the prompt template")]
#[case::steered_template(".omp/prompts/a.md", ("steer", json!({ "message": "/a" })), "the prompt template")]
#[case::shared_skill(".omp/skills.lock.json", prompt("/skill:a"), "taking skills from")]
fn what_is_not_played_is_refused_when_it_is_asked_for(
    #[case] file: &str,
    #[case] (kind, fields): (&str, Value),
    #[case] cause: &str,
) {
    let scratch = Scratch::new();
    scratch.write(&format!("work/{file}"), "Do {{arg 1}}.");
    let mut omp = Omp::open(&scratch, "reply = [{ text = 'Yes.', repeat = true }]");
    omp.prompt("/other, which is no command");
    omp.send(kind, fields);
    let end = omp.ended();
    assert_eq!(end.status.code(), Some(2));
    assert!(
        end.stderr.replace('\\', "/").contains(cause),
        "{}",
        end.stderr
    );
}

/// Real omp gives a WebP of 200 by 200 pixels for it, as `commands/images-resized` has recorded.
#[test]
fn a_tiny_image_does_not_come_back_as_it_was_sent() {
    let data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, "images = true\nreply = [{ text = 'A dot.' }]");
    let image = json!({ "type": "image", "data": data, "mimeType": "image/png" });
    omp.send("prompt", json!({ "message": "Look.", "images": [image] }));
    let image = &omp.event("message_end")["message"]["content"][1];
    assert_eq!(image["mimeType"], "image/webp");
    assert_ne!(image["data"], data);
}
