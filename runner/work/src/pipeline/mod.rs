//! The pipeline takes a unit from its spec to landed commits. It is a plain loop over steps, which
//! runs on the machine, outside every sandbox.
//!
//! The work goes through these folders, in this order:
//!
//! - `context` knows the project: its policy, its upstream and its roles.
//! - `job` says what a command wants done, in which stages.
//! - `batch` drives the runs of one command, in the order of their dependencies.
//! - `run` asks `progress` what comes next, takes that step, and lands the work.
//! - `step` runs an author, a reviewer or the gates, in sandboxes.
//! - `deliverer` is the trait through which landed work goes on to a forge.
//!
//! The rest serve those. `change` and `lessons` supply parts of prompts, `commits` compares and
//! merges commits, `status` tells people about runs, and `prune` deletes old runs. `draft` writes a
//! spec with the user, outside any run.

mod batch;
mod change;
pub mod commits;
mod context;
mod deliverer;
mod draft;
mod job;
mod lessons;
mod own_thread;
mod progress;
mod prune;
mod run;
mod status;
mod step;

pub use self::batch::{Batch, BatchHalts, BatchSandboxes, rank, work};
pub use self::context::{ProjectContext, RoleAgent, Roles, Upstream};
pub use self::deliverer::{Deliverer, LeaveOnBranch};
pub use self::draft::draft;
pub use self::job::stages::{self, has_agent, stage_of_role, writes};
pub use self::job::{Job, SCRATCH, Scope, blockers, in_order};
pub use self::lessons::Lessons;
pub use self::progress::{Next, Progress, Step, Tips};
pub use self::prune::{discard_homes, prune};
pub use self::run::{Halt, Halts, ProtectedPaths, Run, RunBranch, RunLog, check_disks};
pub use self::status::describe::{cost, describe};
pub use self::status::errors::RunErrors;
pub use self::status::inbox::{OpenPoint, answer, cancel, find_run, open_points};
pub use self::status::notes::{run_folder, step_folder};
pub use self::status::receipt::{CommitSummary, Receipt};
pub use self::step::{EgressTally, MAX_OUTPUT_BYTES, REVIEW_THREADS};
