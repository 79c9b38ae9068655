//! omp's guard against a model that repeats itself. Only exact cycles are modelled.

use crate::omp::engine::failure::Failure;

/// How many characters omp 18.2.3 looks back over, and how many arrive between two looks.
const WINDOW: usize = 4096;
const STRIDE: usize = 128;

#[derive(Default)]
pub(super) struct Repetition {
    on: bool,
    tail: Vec<char>,
    unseen: usize,
}

impl Repetition {
    pub(super) fn new(on: bool) -> Self {
        Self {
            on,
            ..Self::default()
        }
    }

    pub(super) fn push(&mut self, delta: &str) -> Result<(), Failure> {
        if !self.on {
            return Ok(());
        }
        self.tail.extend(delta.chars());
        self.tail.drain(..self.tail.len().saturating_sub(WINDOW));
        self.unseen += delta.chars().count();
        if self.unseen < STRIDE {
            return Ok(());
        }
        self.unseen = 0;
        self.check()
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        let cycle = (2..=(self.tail.len() / 3).min(1024)).find_map(|size| {
            let unit = &self.tail[self.tail.len() - size..];
            let chunks = self.tail.rchunks(size);
            let times = chunks.take_while(|&chunk| chunk == unit).count();
            let (least_times, least_size) = if size <= 60 { (4, 180) } else { (3, 1024) };
            let long = times >= least_times && times * size >= least_size;
            (long && unit.iter().any(|c| c.is_alphabetic())).then_some((size, times))
        });
        cycle.map_or(Ok(()), |(size, times)| {
            Err(Failure::repetition(size, times))
        })
    }
}
