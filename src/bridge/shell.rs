//! The sidecar process. It moves bytes between the core, the host and the clients, and decides
//! nothing but when a client has fallen too far behind.

mod connection;
mod endpoint;
mod scan;
mod stdio;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ompkit_protocol::link::ToHost;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::{self, LocalSet};

use self::connection::Outbox;
use self::endpoint::Endpoint;
use super::core::{Core, Output, Ticket};

/// How long to leave the listener alone after it fails, as it does when descriptors run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Serves the host on stdin and stdout until it leaves.
pub fn run_sidecar() -> ExitCode {
    let (to_host, writer) = stdio::writer();
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(2)
        .thread_keep_alive(Duration::from_secs(1))
        .build()
        .map_err(|error| error.to_string())
        .and_then(|runtime| {
            let outcome = LocalSet::new().block_on(&runtime, serve(to_host.clone()));
            runtime.shutdown_background();
            outcome
        });
    let Err(message) = outcome else {
        return ExitCode::SUCCESS;
    };
    let _ = writeln!(io::stderr(), "noli-bridge: {message}");
    let _ = to_host.send(ToHost::Failed { message });
    drop(to_host);
    let _ = writer.join();
    ExitCode::from(2)
}

/// What the tasks share. No borrow is held across an await.
struct Hub {
    core: RefCell<Core>,
    outboxes: RefCell<HashMap<Ticket, Rc<Outbox>>>,
    to_host: std::sync::mpsc::Sender<ToHost>,
    endpoint: RefCell<Option<Endpoint>>,
    failure: RefCell<Option<String>>,
    /// Wakes the main loop for a failure or a new first deadline.
    changed: Notify,
}

async fn serve(to_host: std::sync::mpsc::Sender<ToHost>) -> Result<(), String> {
    let on = |kind| signal(kind).map_err(|error| format!("cannot watch for signals: {error}"));
    let (mut terminate, mut interrupt, mut hangup) = (
        on(SignalKind::terminate())?,
        on(SignalKind::interrupt())?,
        on(SignalKind::hangup())?,
    );
    let mut from_host = stdio::reader();
    let hub = Rc::new(Hub {
        core: RefCell::new(Core::new(Instant::now())),
        outboxes: RefCell::default(),
        to_host,
        endpoint: RefCell::default(),
        failure: RefCell::default(),
        changed: Notify::new(),
    });
    while hub.failure.borrow().is_none() {
        let deadline = hub.core.borrow().next_deadline();
        let due = async {
            match deadline {
                Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            chunk = from_host.recv() => match chunk {
                Some(chunk) => hub.drive(|core| core.handle_host(&chunk, Instant::now())),
                None => break,
            },
            () = due => hub.drive(|core| core.handle_time(Instant::now())),
            () = hub.changed.notified() => {}
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => break,
        }
        // Lets clients take the events of one chunk before the next adds to their backlog.
        task::yield_now().await;
    }
    // Before the clients are closed, so that one who sees the close finds no socket.
    hub.endpoint.take();
    hub.failure.take().map_or(Ok(()), Err)
}

impl Hub {
    /// Gives the core an input and carries out what follows from it.
    fn drive<T>(self: &Rc<Self>, input: impl FnOnce(&mut Core) -> T) -> T {
        let mut core = self.core.borrow_mut();
        let deadline = core.next_deadline();
        let result = input(&mut core);
        while let Some(output) = core.poll_output() {
            self.carry_out(output);
        }
        if core.next_deadline() != deadline {
            self.changed.notify_one();
        }
        result
    }

    fn carry_out(self: &Rc<Self>, output: Output) {
        match output {
            Output::Listen(init) => match Endpoint::open(&init) {
                Ok((endpoint, listener)) => {
                    let _ = self.to_host.send(ToHost::Listening {
                        inode: endpoint.identity().to_owned(),
                    });
                    self.endpoint.replace(Some(endpoint));
                    task::spawn_local(Rc::clone(self).accept(listener));
                }
                Err(message) => self.carry_out(Output::Fail(message)),
            },
            Output::Fail(message) => {
                self.failure.replace(Some(message));
                self.changed.notify_one();
            }
            // If the host has gone, so has stdin, which ends the process.
            Output::Host(frame) => drop(self.to_host.send(frame)),
            Output::Send(client, frames) => self.outbox(client, |outbox| outbox.push(frames)),
            Output::Close(client) => self.outbox(client, Outbox::close),
            Output::Scan(ticket, directory) => {
                let hub = Rc::clone(self);
                task::spawn_local(async move {
                    let found = task::spawn_blocking(move || scan::transcripts(&directory)).await;
                    let found = found.unwrap_or_else(|error| Err(error.into()));
                    let client = hub.drive(|core| core.handle_scan(ticket, found, Instant::now()));
                    if let Some(client) = client {
                        hub.outbox(client, Outbox::wake);
                    }
                });
            }
        }
    }

    fn outbox(&self, client: Ticket, act: impl FnOnce(&Outbox)) {
        if let Some(outbox) = self.outboxes.borrow().get(&client) {
            act(outbox);
        }
    }

    async fn accept(self: Rc<Self>, listener: tokio::net::UnixListener) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let outbox = Rc::new(Outbox::default());
            let client = self.drive(|core| {
                let client = core.handle_connect(Instant::now());
                self.outboxes
                    .borrow_mut()
                    .insert(client, Rc::clone(&outbox));
                client
            });
            let hub = Rc::clone(&self);
            task::spawn_local(async move {
                // A broken connection concerns nobody else.
                let _ = connection::serve(&hub, client, &outbox, stream).await;
                hub.outboxes.borrow_mut().remove(&client);
                hub.drive(|core| core.handle_disconnect(client));
            });
            task::yield_now().await;
        }
    }
}
