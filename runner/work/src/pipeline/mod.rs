//! The pipeline: a plain loop over steps, on the host, outside every sandbox.
//!
//! [`Progress`] follows from a run's events and says what comes next. A [`Run`] does that, and
//! appends what it observed. [`work`] takes a batch of runs through, in dependency order.
//!
//! To build on a run that is done, keep the [`Run`]: [`Run::wait`] while something else is slow,
//! [`Run::send_back`] with what it found, and [`Run::drive`] again.

mod author;
mod batch;
mod bench;
mod board;
mod briefing;
mod bulk;
mod crew;
mod decisions;
mod delivery;
mod diff;
mod draft;
mod egress;
mod errors;
mod findings;
mod gates;
mod history;
mod instructions;
mod job;
mod land;
mod launch;
mod lessons;
mod lockfile;
mod notes;
mod notify;
mod order;
mod outcome;
mod patches;
mod progress;
mod prune;
mod receipt;
mod release;
mod review;
mod run;
mod scope;
mod stages;
mod step;
mod tips;
mod watch;
mod words;

pub use self::batch::{rank, work};
pub use self::bench::Bench;
pub use self::crew::{Crew, Player};
pub use self::decisions::{Decision, answer, cancel, decisions, find_run};
pub use self::delivery::{Address, Intake, Queue, Request, Reviewed, Reviewing, choose_delivery};
pub use self::draft::draft;
pub use self::egress::EgressTally;
pub use self::errors::Errors;
pub use self::job::Job;
pub use self::lessons::Lessons;
pub use self::notes::{run_folder, step_folder};
pub use self::order::in_order;
pub use self::progress::{Progress, Step, Tips};
pub use self::prune::{discard_homes, prune};
pub use self::receipt::{Made, Receipt};
pub use self::run::Run;
pub use self::scope::Scope;
pub use self::stages::{has_agent, stage_of_role, writes};
pub use self::words::{cost, describe};
