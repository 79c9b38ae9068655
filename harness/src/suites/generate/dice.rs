//! Chance. It is spelt out here so that a seed names the same conversation in every build.

use std::ops::RangeInclusive;

pub(super) struct Dice(u64);

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub(super) fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        // wyrand.
        self.0 = self.0.wrapping_add(0xa076_1d64_78bd_642f);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0xe703_7ed1_a0b4_28db);
        let random = (product >> 64) as u64 ^ product as u64;
        range.start() + (random % (range.end() - range.start() + 1) as u64) as usize
    }

    pub(super) fn one_in(&mut self, times: usize) -> bool {
        self.within(1..=times) == 1
    }

    pub(super) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.within(0..=items.len() - 1)].clone()
    }
}
