//! This module merges a pull request, by the plain call or through a merge queue.

use std::cell::Cell;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use ringwall_base::error::{Cause, Failure};
use ringwall_base::git::Commit;
use ringwall_policy::MergeMethod;

use super::{AFTER_A_PUSH, Forge, MergeResult, PullState};
use crate::api::status_of;

impl Forge {
    pub fn lacks_approval(&self, pull: u64) -> Result<bool> {
        self.api.lacks_approval(pull, self.rules()?)
    }

    pub fn is_queued(&self, pull: u64) -> Result<bool> {
        self.api.is_queued(pull)
    }

    /// Takes the pull request out of the merge queue, if it is there.
    pub fn leave_queue(&self, pull: u64) -> Result<()> {
        let client = self.repository_api().client();
        let has_left = || Ok(!self.api.is_queued(pull)?);
        // GitLab reports success even when it fails, and both forges refuse once they have merged.
        let asked = client.once(has_left, || self.api.leave_queue(pull));
        if has_left()? {
            return Ok(());
        }
        asked.and(Err(Failure::system("the forge has kept it there").because(Cause::Forge).into()))
    }

    /// Merges the pull request, or puts it into the merge queue if there is one, provided that its
    /// head is still `commit`. `is_wanted` is called just before each time that the request is sent.
    pub fn merge(
        &self,
        pull: u64,
        commit: &Commit,
        method: MergeMethod,
        is_wanted: impl Fn() -> Result<bool>,
    ) -> Result<MergeResult> {
        if self.api.only_fast_forwards(method)?
            && !self.remote.repository.contains(commit, &self.fetch_base()?)?
        {
            return Ok(MergeResult::Behind);
        }
        let client = self.repository_api().client();
        let queues = self.rules()?.has_queue;
        let (verb, path, terms) = self.api.merge_request(pull, commit, method, queues)?;
        let outcome = || {
            let is_queued = queues && self.is_queued(pull)?;
            Ok(match self.require_pull(pull)?.state {
                PullState::Merged => Some(MergeResult::Done),
                _ => is_queued.then_some(MergeResult::Queued),
            })
        };
        let is_done = || outcome().map(|outcome| outcome.is_some());
        let has_check_failed = Cell::new(false);
        let is_wanted = || {
            let answer = is_wanted();
            has_check_failed.set(answer.is_err());
            answer
        };
        // While a forge works out whether a commit can merge, it refuses in the same way as when
        // the refusal is final.
        let mut pauses = AFTER_A_PUSH.into_iter();
        loop {
            let was_checking = self.require_pull(pull)?.is_checking;
            let was_sent = Cell::new(false);
            let merge = || {
                let sent = client.write_if(is_wanted, verb.clone(), &path, &terms);
                sent.map(|sent| was_sent.set(sent))
            };
            let (refusal, is_temporary) = match client.once(is_done, merge) {
                Ok(()) => match outcome()? {
                    Some(outcome) => return Ok(outcome),
                    None if !was_sent.get() => return Ok(MergeResult::Withheld),
                    // Either the queue has dropped it already, or the forge means to add it later,
                    // which must not happen. Only then is there something to cancel.
                    None if queues => {
                        let _ = self.api.leave_queue(pull);
                        return Ok(MergeResult::Queued);
                    }
                    None => ("it took the request, and has not merged".to_owned(), true),
                },
                // An error from `is_wanted` is not a refusal of the merge.
                Err(error) if has_check_failed.get() => return Err(error),
                Err(error) => {
                    let said = error.root_cause().to_string();
                    let is_temporary = match status_of(&error) {
                        Some(400 | 405 | 406 | 422) => was_checking || said.contains("again"),
                        // GitLab answers 401 to a good token whose user may not merge into that
                        // branch.
                        Some(401 | 403 | 409) => return Ok(MergeResult::Refused(said)),
                        _ => return Err(error),
                    };
                    (said, is_temporary)
                }
            };
            match pauses.next().filter(|_| is_temporary) {
                Some(seconds) => sleep(Duration::from_secs(seconds)),
                None => return self.api.explain(pull, refusal),
            }
        }
    }
}
