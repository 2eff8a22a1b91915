//! A batch is all the runs that one command works on.

mod display;
mod halts;
mod schedule;

pub(super) use self::display::ProgressDisplay;
pub use self::halts::BatchHalts;
pub use self::schedule::{rank, work};
