//! The pipeline: a plain loop over steps, on the host, outside every sandbox.
//!
//! [`Progress`] follows from a run's events and says what comes next. A [`Run`] does that, and
//! appends what it observed. [`work`] takes a batch of runs through, in dependency order.

mod author;
mod batch;
mod bench;
mod briefing;
mod bulk;
pub mod commits;
mod context;
mod decisions;
mod deliverer;
mod describe;
mod diff;
mod draft;
mod egress;
mod errors;
mod findings;
mod gates;
mod instructions;
mod job;
mod launch;
mod lessons;
mod lockfile;
mod notes;
mod order;
mod outcome;
mod own_thread;
mod patches;
mod progress;
mod prune;
mod receipt;
mod release;
mod review;
mod run;
mod scope;
pub mod stages;
mod step;
mod watch;

pub use self::batch::{BatchHalts, rank, work};
pub use self::bench::Batch;
pub use self::context::{ProjectContext, RoleAgent, Roles, Upstream};
pub use self::decisions::{Decision, answer, cancel, decisions, find_run};
pub use self::deliverer::{Deliverer, LeaveOnBranch};
pub use self::describe::{cost, describe};
pub use self::draft::draft;
pub use self::egress::EgressTally;
pub use self::errors::Errors;
pub use self::findings::REVIEW_THREADS;
pub use self::job::{Job, SCRATCH};
pub use self::lessons::Lessons;
pub use self::notes::{run_folder, step_folder};
pub use self::order::{blockers, in_order};
pub use self::progress::{Next, Progress, Step, Tips};
pub use self::prune::{discard_homes, prune};
pub use self::receipt::{Made, Receipt};
pub use self::run::{Halt, Halts, ProtectedPaths, Run, RunBranch, RunLog};
pub use self::scope::Scope;
pub use self::stages::{has_agent, stage_of_role, writes};
pub use self::step::MAX_OUTPUT_BYTES;
