//! Runs one turn of a coding-agent CLI and reads its answer.
//!
//! ```no_run
//! use ompkit::agent::{AgentKind, AgentSpec, Invocation, SeatState, invoke};
//!
//! # async fn review() -> Result<(), ompkit::agent::AgentError> {
//! let spec = AgentSpec::new("reviewer", AgentKind::Omp).with_model("anthropic/claude-opus-4");
//! let mut seat = SeatState::new("review", &spec.id, 1);
//! for prompt in ["Review the last commit.", "Now give a verdict in one line."] {
//!     let output = invoke(&spec, &mut seat, &Invocation::new(".", prompt)).await?;
//!     match output.answer() {
//!         Some(answer) => println!("{answer}"),
//!         None => eprintln!("{}: {:?}", output.status, output.error),
//!     }
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Each kind is one small module that knows its flags and its events. They share the runner, the
//! reader and the verdict.

mod antigravity;
mod borrowed_json;
mod claude;
mod codex;
mod command;
mod enforcement;
mod findings;
mod noise;
mod omp;
mod opencode;
mod outcome;
mod plan;
mod reader;
mod resume;
mod seat;
mod stop_reason;
mod supervise;
mod turn;

use std::io::{self, Read};

pub use crate::config::{AgentKind, AgentSpec, Delivery};
pub use outcome::{
    Advice, AgentOutput, Progress, SideCall, Status, Subagent, SubagentStatus, Usage, Warning,
    WarningKind,
};
pub use plan::{Access, AgentError, Invocation, Plan, build_command};
pub use reader::Reader;
pub use seat::{SeatError, SeatState, has_session};
pub use turn::{invoke, invoke_with};

/// Reads an agent's saved stdout: UTF-8, or UTF-16 with a byte order mark. For omp it also reads
/// the log of an RPC process, and gives the turn of its last prompt; and a saved session, and gives
/// the last turn of its active branch.
///
/// It knows no exit code, so it never gives [`Status::TimedOut`], and gives [`Status::Failed`] only
/// for an error in the stream. Input that is not this kind's output is [`Status::Empty`], with a
/// warning that says what it looks like. To read bytes as they arrive, use a [`Reader`].
pub fn extract(kind: AgentKind, stdout: impl Read) -> io::Result<AgentOutput> {
    let mut decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(stdout);
    let mut reader = Reader::new(kind);
    let mut chunk = vec![0; reader::CHUNK_BYTES];
    loop {
        match decoded.read(&mut chunk) {
            Ok(0) => break,
            Ok(read) => reader.push(&chunk[..read]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    let nothing = reader.progress().bytes == 0;
    let mut output = reader.finish();
    if nothing {
        output.warn(WarningKind::NotAStream, "the input is empty");
    }
    Ok(output)
}

/// The programs that these agents need and that cannot be found, each named once.
pub fn missing_programs(specs: &[AgentSpec]) -> Vec<String> {
    let mut missing = Vec::new();
    let absent = specs.iter().filter(|spec| spec.locate().is_none());
    for program in absent.filter_map(AgentSpec::program).map(str::to_owned) {
        if !missing.contains(&program) {
            missing.push(program);
        }
    }
    missing
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;
    use serde_json::json;

    const PROMPT: &str = "Review this.\n";

    fn plan(turns: usize, captured: Option<&str>, access: Access) -> Plan {
        let spec = AgentSpec::new("omp", AgentKind::Omp).with_model("m");
        let mut seat = SeatState::new("seat", "omp", 1);
        seat.turns = turns;
        seat.captured_session = captured.map(Into::into);
        let invocation = Invocation::new(".", PROMPT).with_access(access);
        build_command(&spec, &seat, &invocation, "prompt.md".as_ref()).unwrap()
    }

    /// A stream of one `message_end` for each text, and no `agent_end`.
    fn read(messages: &[(&str, &str)]) -> AgentOutput {
        let mut stream = String::from("{\"type\":\"session\",\"id\":\"s1\"}\n");
        for (text, stop) in messages {
            let content = json!([{"type": "text", "text": text}]);
            let message = json!({"role": "assistant", "content": content, "stopReason": stop});
            stream += &format!("{}\n", json!({"type": "message_end", "message": message}));
        }
        extract(AgentKind::Omp, stream.as_bytes()).unwrap()
    }

    #[rstest]
    fn omp_auto_approves_and_never_gets_the_bypass_flag(
        #[values(
            Access::ReadOnly,
            Access::EnforcedReadOnly,
            Access::Write,
            Access::Unsandboxed
        )]
        access: Access,
    ) {
        let argv = plan(0, None, access).argv;
        assert_eq!(
            argv[..6],
            ["omp", "-p", "--mode=json", "--auto-approve", "--model", "m"]
        );
        assert!(!argv.contains(&"--dangerously-bypass-approvals-and-sandbox".into()));
    }

    #[test]
    fn omp_gets_the_prompt_on_stdin_on_a_resume_as_on_the_first_turn() {
        for plan in [
            plan(0, None, Access::Write),
            plan(1, Some("s1"), Access::Write),
        ] {
            assert_eq!(plan.stdin.as_deref(), Some(PROMPT));
            assert!(!plan.argv.iter().any(|arg| arg.contains("Review")));
        }
    }

    #[rstest]
    #[case::first_turn(0, None, &[])]
    #[case::nothing_captured(1, None, &[])]
    #[case::captured(1, Some("s1"), &["--resume", "s1"])]
    #[case::empty_id(1, Some(""), &[])]
    #[case::id_like_a_flag(1, Some("--yolo"), &[])]
    fn omp_resumes_only_the_captured_id(
        #[case] turns: usize,
        #[case] captured: Option<&str>,
        #[case] tail: &[&str],
    ) {
        assert_eq!(plan(turns, captured, Access::Write).argv[6..], *tail);
    }

    #[test]
    fn omp_stream_without_agent_end_yields_its_answer() {
        let output = read(&[("Looks good.", "toolUse")]);
        assert_eq!(output.answer(), Some("Looks good."));
        assert_eq!(output.status, Status::EndedOnTool);
        assert_eq!(output.session.as_deref(), Some("s1"));
    }

    #[rstest]
    #[case::narration_before(&[(".", "toolUse"), ("Answer.", "stop")], "Answer.")]
    #[case::blank_after(&[("Answer.", "toolUse"), ("", "toolUse"), (" \n", "stop")], "Answer.")]
    #[case::narration_after(&[("Answer.", "stop"), ("Job noted.", "stop")], "Job noted.")]
    fn omp_last_non_empty_block_wins(#[case] messages: &[(&str, &str)], #[case] answer: &str) {
        assert_eq!(read(messages).answer(), Some(answer));
    }

    #[test]
    fn omp_non_ascii_answer_survives_byte_for_byte() {
        let answer = "\u{3000}結論：マージ可。🎉\u{2028}e\u{301}\r\n";
        assert_eq!(read(&[(answer, "stop")]).text.as_bytes(), answer.as_bytes());
    }
}
