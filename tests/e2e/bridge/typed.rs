//! The typed client, against the real sidecar.

use ompkit::bridge::method::{self, KillMode};
use ompkit::bridge::{
    Block, Capability, Client, DiscoveryStatus, Error, ErrorCode, Event, Feature, Reason, State,
    Token, find_socket,
};
use rstest::rstest;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::client::TOKEN;
use super::relay::Relay;
use super::rig::{self, Is, Rig};
use crate::rpc::omp::Omp;
use crate::support::{DEADLINE, NOLI_BRIDGE, Scratch};

fn run(test: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let within = async { tokio::time::timeout(DEADLINE, test).await };
    runtime
        .enable_all()
        .build()
        .unwrap()
        .block_on(within)
        .expect("it ends in time");
}

/// The relay validates the client's frames for as long as it is kept.
async fn connect(rig: &Rig) -> (Client, Relay) {
    let relay = Relay::to(&rig.socket());
    let client = Client::connect(relay.path(), &Token::new(TOKEN)).await;
    (client.unwrap(), relay)
}

async fn refusal(rig: &Rig, token: &str) -> ErrorCode {
    let relay = Relay::to(&rig.socket());
    code(Client::connect(relay.path(), &Token::new(token)).await)
}

#[track_caller]
fn code<T: std::fmt::Debug>(outcome: Result<T, Error>) -> ErrorCode {
    match outcome {
        Err(Error::Refused(refusal)) => refusal.code,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

#[test]
fn every_method_has_its_typed_result() {
    run(async {
        let mut rig = Rig::new();
        rig.child("Alpha", Is::Parked);
        let (client, _relay) = connect(&rig).await;
        assert_eq!(client.hello().pid, rig.omp.pid());
        assert!(!format!("{client:?}").contains(TOKEN));

        let probed = client.request(&method::GetCapabilities::default()).await;
        assert_eq!(probed.unwrap().capabilities, client.hello().capabilities);
        let features = client.request(&method::GetFeatures::default()).await;
        assert!(features.unwrap().features[&Feature::Output].available);
        let known = client.request(&method::ListDefinitions::default()).await;
        assert!(
            known
                .unwrap()
                .definitions
                .iter()
                .any(|one| one.name == "scout")
        );
        let list = method::ListAgents::persisted(true);
        let list = client.request(&list).await.unwrap();
        assert_eq!(list.discovery.status, DiscoveryStatus::None);
        assert_eq!(list.agents[1].state, State::Parked);

        let turn = method::Turn::new("Alpha", "続けて。").agent("scout".into());
        assert_eq!(client.request(&turn).await.unwrap().exit_code, Some(0));
        let page = method::GetOutput::new("Alpha").offset(3).limit(1);
        let page = client.request(&page).await.unwrap();
        let text = "続けて。".into();
        assert_eq!(page.messages[0].blocks, [Block::Text { text }]);
        assert_eq!(page.next_offset, Some(4));
        let usage = client.request(&method::GetUsage::new("Alpha")).await;
        assert_eq!(usage.unwrap().tool_calls, 2);

        let steer = client.request(&method::Steer::new("Alpha", "wait")).await;
        let later = client.request(&method::FollowUp::new("Alpha", "x")).await;
        assert!(steer.unwrap().queued && later.unwrap().queued);
        let kill = method::Kill::new("Alpha");
        assert_eq!(client.request(&kill).await.unwrap().mode, KillMode::Live);
        assert_eq!(
            code(client.request(&kill).await),
            ErrorCode::AlreadyTerminal
        );
    });
}

#[test]
fn a_turn_holds_up_neither_events_nor_other_requests() {
    run(async {
        let mut rig = Rig::new();
        rig.child("Alpha", Is::Parked);
        let (client, _relay) = connect(&rig).await;
        let kill = async {
            while !matches!(client.event().await.unwrap(), Event::AgentChanged { agent, .. } if agent.streaming)
            {
            }
            client.request(&method::Kill::new("Alpha")).await
        };
        let turn = method::Turn::new("Alpha", "Now wait.");
        let (turn, kill) = tokio::join!(client.request(&turn), kill);
        assert!(kill.unwrap().killed && turn.unwrap().aborted);
    });
}

#[test]
fn a_refusal_keeps_its_details_and_the_connection() {
    run(async {
        let rig = Rig::with_args(&["--no-tools"]);
        let (client, _relay) = connect(&rig).await;
        let off = &client.hello().capabilities[&Capability::ListPersisted];
        assert_eq!(off.reason, Some(Reason::ToolMissing));
        let huge = method::Steer::new("Alpha", "x".repeat(1 << 20));
        assert_eq!(code(client.request(&huge).await), ErrorCode::FrameTooLarge);
        let listed = client.request(&method::ListAgents::persisted(true)).await;
        assert!(matches!(listed, Err(Error::Refused(refusal)) if refusal.reason == off.reason));
    });
}

#[test]
fn being_turned_away_is_a_refusal_and_not_a_close() {
    run(async {
        let rig = Rig::new();
        assert_eq!(refusal(&rig, "wrong").await, ErrorCode::Unauthorized);
        let _others: Vec<_> = (1..200).map(|_| rig.connect()).collect();
        assert_eq!(refusal(&rig, TOKEN).await, ErrorCode::Busy);
        // Without the relay, the bridge can have closed before `hello` is written.
        let late = Client::connect(rig.socket(), &Token::new(TOKEN)).await;
        assert_eq!(code(late), ErrorCode::Busy);
    });
}

#[test]
fn a_switch_shows_in_the_events_and_the_end_of_omp_closes_everything() {
    run(async {
        let mut rig = Rig::new();
        let (client, _relay) = connect(&rig).await;
        rig.switch("new_session", json!({}));
        let event = client.event().await.unwrap();
        assert_eq!(rig.client.session, event.session_id());
        let list = method::ListAgents::default();
        assert_eq!(code(client.request(&list).await), ErrorCode::StaleSession);
        rig.omp.finish();
        assert!(matches!(client.event().await, Err(Error::Closed)));
        assert!(matches!(client.request(&list).await, Err(Error::Closed)));
    });
}

#[rstest]
#[case::not_json("HTTP/1.1 400\n")]
#[case::no_result("{\"id\":1}\n")]
#[case::a_later_protocol(
    "{\"id\":1,\"result\":{\"protocol\":2,\"sessionId\":\"s\",\"pid\":1,\"capabilities\":{}}}\n"
)]
fn a_server_that_speaks_something_else_is_named_as_such(#[case] answer: &str) {
    run(async {
        let (scratch, token) = (Scratch::new(), Token::new(TOKEN));
        let listener = tokio::net::UnixListener::bind(scratch.path("other")).unwrap();
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_u8().await.unwrap();
            stream.write_all(answer.as_bytes()).await.unwrap();
            stream
        };
        let (client, _open) = tokio::join!(Client::connect(scratch.path("other"), &token), serve);
        assert!(matches!(client, Err(Error::Protocol(_))), "{client:?}");
    });
}

#[test]
fn the_socket_is_found_among_dead_ones_and_by_pid_among_live_ones() {
    let rig = Rig::new();
    let dir = rig.scratch.path("bridge");
    let absent = find_socket(rig.scratch.path("absent"), None);
    assert!(matches!(absent, Err(Error::NoSocket(_))));
    // Bound and never listened on, since a process that another test forks could keep it open.
    let dead = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None).unwrap();
    let address = SocketAddrUnix::new(rig::socket(&rig.scratch, 1)).unwrap();
    rustix::net::bind(dead, &address).unwrap();
    std::fs::hard_link(rig.socket(), rig::socket(&rig.scratch, 2)).unwrap();
    assert_eq!(find_socket(&dir, None).unwrap(), rig.socket());

    let mut other = Omp::start(&mut rig::command(&rig.scratch, "", &[NOLI_BRIDGE]));
    other.ask("fake_listening", json!({}));
    let both = find_socket(&dir, None);
    assert!(matches!(both, Err(Error::SeveralSockets(pids)) if pids.len() == 2));
    let chosen = find_socket(&dir, Some(rig.omp.pid()));
    assert_eq!(chosen.unwrap(), rig.socket());
}
