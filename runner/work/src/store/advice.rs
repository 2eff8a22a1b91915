//! This module words the advice on what to do about a run that has stopped.

use super::{Cause, RunId, RunSummary};

/// `ringwall work RUN` resumes the runs of these commands. A review or a validation has a branch
/// only while it runs, so only its own command can repeat it.
const RESUMED_BY_WORK: [&str; 3] = ["work", "agent", "address"];

impl RunSummary {
    pub fn is_resumed_by_work(&self) -> bool {
        RESUMED_BY_WORK.contains(&self.command.as_str())
    }
}

impl RunId {
    /// Says how to resume this run, given the `command` that made it.
    pub fn how_to_go_on(self, command: &str) -> String {
        if RESUMED_BY_WORK.contains(&command) {
            format!("`ringwall work {self}` goes on from here")
        } else {
            "to go on, repeat the command that started it".to_owned()
        }
    }

    /// Says what to do about this run, which failed for `cause`. Backticks in the text mark code.
    pub fn advice(self, cause: Cause) -> String {
        general_advice(cause).replace("RUN", &self.to_string())
    }
}

fn general_advice(cause: Cause) -> &'static str {
    match cause {
        Cause::Setup => {
            "Try `setup` by itself with `ringwall run -- true`. If a host is refused, `ringwall audit --denied` then names it, for `setup_allow`."
        }
        Cause::SetupTime => {
            "`setup` must end by itself within an hour. Watch it with `ringwall run -- true`, and move slow installs into the `dockerfile` under [sandbox]."
        }
        Cause::Policy => {
            "The policy or a setting does not let a step start, and the reason says which. `ringwall doctor` checks both."
        }
        Cause::Secret => {
            "Give the secret a value where the run is started; `ringwall doctor` checks each variable and file. A role with `secrets = []` needs none."
        }
        Cause::Service => {
            "A copy of a Compose service ended or never listened, and the reason has its log. Check `port` under its `[[service]]`, and that it can run without root."
        }
        Cause::Memory => {
            "Raise `memory` under [sandbox], and accept that with `ringwall policy apply`. Files in /tmp count too. If the work itself leaks, mend it on its branch."
        }
        Cause::Processes => {
            "Raise `pids` under [sandbox], and accept that with `ringwall policy apply`, or let the tests start fewer workers."
        }
        Cause::Killed => {
            "A sandbox was ended again and again. Look for what stops containers on this machine, or for a test that signals process 1; then resume the run."
        }
        Cause::Image => {
            "The image of a service could not be pulled. Check its name in the Compose file, or pull it yourself; then resume the run."
        }
        Cause::Engine => {
            "The container engine failed or went away. `ringwall doctor` checks it; then resume the run."
        }
        Cause::Forge => {
            "The forge did not answer, or refused a request. The reason says what its token needs, if anything; then resume the run."
        }
        Cause::Disk => {
            "Make room, and resume the run. `ringwall clean` removes what is no longer needed, and names the clones that it keeps."
        }
        Cause::Provider => {
            "The model's provider failed on each try. Resume the run when it is back, or raise `retries` under [pipeline]."
        }
        Cause::Proof => {
            "`ringwall prove` shows the check that fails, and `ringwall doctor` what the machine lacks. For a host that is often down, set `optional = true` on its rule."
        }
        Cause::System => {
            "Git or another part of this machine failed, and the reason says how. `ringwall doctor` checks the machine; then resume the run."
        }
        Cause::Login => {
            "The provider refused the key. The reason says where it came from, and how to renew it."
        }
        Cause::RateLimit => {
            "The provider was still limiting after a day. Lower `--parallel`, or give some roles another harness."
        }
        Cause::Harness => {
            "The harness itself broke. `ringwall logs RUN` has what it printed; check the model's name and the harness's version."
        }
        Cause::NoOutcome => {
            "The agent twice ended without its outcome block. Use a stronger model, and check that a role's own prompt does not ask for another ending."
        }
        Cause::GaveUp => {
            "The agent said that it could not do the work. Read its reason, then sharpen the spec or allow what it lacked."
        }
        Cause::Scope => {
            "Its commits touched paths that are not its role's. Keep the spec off reserved files, or widen `tests` or the role's `writes`."
        }
        Cause::Unsound => {
            "The agent's commits fail `git fsck` or a size limit, and it did not mend them. Resume the run to let it try again. `ringwall status RUN` names its clone, which you can delete for a new start."
        }
        Cause::Uncommitted => {
            "The agent left its work uncommitted. Add build output to `.gitignore`, and see that no instruction file forbids commits."
        }
        Cause::NoChange => {
            "The agent changed nothing. The work may be done already, or the spec may not say what must change."
        }
        Cause::Time => "Split the unit, or raise `step_time`, `run_time` or `batch_time`.",
        Cause::Silence => {
            "Nothing was printed for too long, often because a command waited for input or watched files. If it is only slow, raise `step_silence`."
        }
        Cause::Output => {
            "A step printed more than is kept. Look for a loop or a verbose command in `ringwall logs RUN`."
        }
        Cause::Cost => {
            "Split the unit, use a cheaper model, or raise `step_cost`, `run_cost` or `batch_cost`. `ringwall analyze costs` shows where the money goes."
        }
        Cause::Rounds => {
            "Gates or reviews still refused the work after its last round. Resuming gives fresh rounds. If one gate or finding keeps coming back, put it in the spec."
        }
        Cause::Validate => {
            "The reference branch fails `validate` after a merge. Mend or revert that merge, then resume."
        }
        Cause::Other => {
            "A newer Ringwall recorded this cause. `ringwall status RUN` has the reason."
        }
    }
}
