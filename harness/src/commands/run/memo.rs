//! `--replay` beside a release: a call that the folder holds is given back, and any other is played
//! on real omp and recorded.
//!
//! A conversation shows only by and by whether it is the recorded one. Where it departs, another tape
//! or real omp takes over: it is brought to the same point unseen, and its ids are renamed to those
//! that the client has been told.

mod client;
mod disk;
mod launch;
mod live;
mod renames;
mod sessions;
mod settle;
mod shelf;
mod step;
mod surroundings;
mod tape;
mod view;

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use fake_omp::shared::journal::Journal;
use fake_omp::shared::ledger::{self, Event, Player};
use fake_omp::shared::origin;

use super::release::WantedRelease;
use super::{Settings, real};
use crate::commands::record::Exit;
use client::{CallerSide, Heard};
use launch::CallStart;
use renames::Renames;
use shelf::Shelf;
use step::TapeStep;
use tape::Tape;

pub(super) use settle::settle;
pub(super) use shelf::holds_release;

/// A client that stays silent this much longer than it did may be waiting for what the tape has
/// only after its next message. Real omp is then asked, which is never wrong.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) fn play(
    settings: &Settings,
    asked: &WantedRelease,
    args: &[OsString],
) -> io::Result<Exit> {
    origin::end_with_owner();
    let launch = CallStart::read(settings, asked, args)?;
    if let Some(why) = real::fake_only(&launch.environment, &launch.scenario, &asked.release) {
        let journal = Journal::new(&launch.line, None);
        let skipped = real::skip(&why, &journal);
        return journal
            .write(None)
            .map(|()| skipped)
            .map_err(io::Error::other);
    }
    let mut client = CallerSide::new(&launch);
    if let Some(why) = client.view.unfit.take() {
        ledger::note(Event::Remark(format!("not replayed: {why}")));
        return real::play(settings, &asked.target(&settings.private)?, args);
    }
    client.listen()?;
    let ending = replay_or_record(&launch, &mut client);
    client.finish()?;
    ending
}

fn replay_or_record<'a>(
    launch: &'a CallStart<'a>,
    client: &mut CallerSide<'a>,
) -> io::Result<Exit> {
    let mut shelf = Shelf::open(launch, &client.view);
    let mut found = shelf.take(&client.view);
    if found.is_some() {
        ledger::note(Event::Call(Player::Replay));
    }
    while let Some(tape) = found {
        client.begin_again()?;
        found = match replay(&tape, client, &shelf)? {
            Replayed::Whole(ending) => return Ok(ending),
            Replayed::Departed => shelf.take(&client.view),
            Replayed::Silence => None,
        };
        shelf.give_back(&tape)?;
    }
    client.begin_again()?;
    live::play(launch, client)
}

enum Replayed {
    Whole(Exit),
    Departed,
    Silence,
}

fn replay(tape: &Tape, client: &mut CallerSide, shelf: &Shelf) -> io::Result<Replayed> {
    shelf.borrow(tape)?;
    let mut renames = Renames::default();
    for (recorded, fresh) in client.session_names(&tape.head.sessions) {
        renames.add(recorded, fresh);
    }
    let (mut cues, mut last) = (1, Duration::ZERO);
    let mut named = client.view.pair_names(&tape.head, 0..1, &mut renames);
    for (time, step) in &tape.steps {
        if !named {
            return Ok(Replayed::Departed);
        }
        let gap = time.saturating_sub(std::mem::replace(&mut last, *time));
        match step {
            TapeStep::Input(_) => {
                cues += 1;
                if client.view.cues.len() < cues && !hears(client, gap * 2 + PATIENCE)? {
                    return Ok(Replayed::Silence);
                }
                named = client
                    .view
                    .pair_names(&tape.head, cues - 1..cues, &mut renames);
            }
            TapeStep::Ended(ending) => return Ok(Replayed::Whole(ending.into())),
            step => client.deliver(step, &mut renames)?,
        }
    }
    // The recorded call was killed here.
    Ok(if !named || hears(client, last + PATIENCE)? {
        Replayed::Departed
    } else {
        Replayed::Silence
    })
}

fn hears(client: &mut CallerSide, within: Duration) -> io::Result<bool> {
    let heard = client.next(Some(within))?;
    Ok(matches!(heard, Some(Heard::Input(_))))
}
