//! `omp acp` and `omp --mode acp`: the Agent Client Protocol.

use std::rc::Rc;

use crate::exit::{Exit, not_modelled};
use crate::journal::Journal;
use crate::world::World;

pub(crate) async fn run(_world: &Rc<World>, _journal: &Journal) -> Result<u8, Exit> {
    Err(Exit::fake(not_modelled("`omp acp`")))
}
