//! These tests read a repository's rules, and merge by them.

use ringwall_base::git::sample::Sample;
use ringwall_lab::hosted::{self, Hosted};
use ringwall_lab::{Answer, wait_until};
use ringwall_policy::MergeMethod::{Merge, Rebase, Squash};
use serde_json::json;

use super::{
    Lab, PULL, connect_to_gitea, head, is_refused_with, on_both, open_on_gitea, start_gitea,
};
use crate::forge::{CommitRules, Forge, MergeResult, PullState, Rules};

impl Lab {
    /// Gives the repository these rules, and returns a connection that has not read any yet.
    fn under(&self, rules: hosted::Rules) -> Forge {
        self.hosted.state().rules = rules;
        self.forge.refreshed().unwrap()
    }
}

fn merge(forge: &Forge) -> MergeResult {
    forge.merge(PULL, &head(), Merge, || Ok(true)).unwrap()
}

/// Sources: GitHub's REST description of `repos/get` and `repos/get-branch-rules`, and its GraphQL
/// type `RefUpdateRule`; GitLab's API pages for projects, push rules, approvals and branches.
#[test]
fn each_rule_is_read_wherever_the_forge_keeps_it() {
    on_both(|lab| {
        let hosted = &lab.hosted;
        assert_eq!(lab.forge.rules().unwrap(), &Rules::default());
        let free = hosted::Rules { is_free: true, ..Default::default() };
        assert_eq!(lab.under(free).rules().unwrap(), &Rules::default());

        for is_older_kind in [false, true] {
            let forge = lab.under(hosted::Rules {
                is_older_kind,
                is_squash_only: true,
                wants_ci: true,
                wants_code_owner: true,
                wants_resolved_threads: true,
                wants_signature: true,
                wants_signoff: !is_older_kind,
                has_queue: true,
                is_for_maintainers: true,
                ..Default::default()
            });
            let commits = CommitRules { wants_signature: true, wants_signoff: !is_older_kind };
            let expected = Rules {
                methods: vec![Squash],
                checks: vec![hosted.either("ci", "pipeline").into()],
                approvals: 1,
                wants_code_owners: hosted.either(true, false),
                wants_resolved_threads: true,
                has_queue: true,
                may_merge: hosted.either(true, false),
                commits,
            };
            assert_eq!(forge.rules().unwrap(), &expected);
            let on_push = forge.push_rules(&"fix/1-x".parse().unwrap()).unwrap();
            assert_eq!(on_push, hosted.either(CommitRules::default(), commits));
        }
        lab.check_exchanges();
    });
}

/// Sources: GitHub's `mergeable_state` is `behind` only if the branch must be up to date (its enum
/// `MergeStateStatus`). GitLab refuses with a bare 405, and has the reason in
/// `detailed_merge_status` (`doc/api/merge_requests.md`).
#[test]
fn only_a_refusal_for_being_behind_calls_for_a_push_and_each_other_one_has_its_reason() {
    on_both(|lab| {
        let hosted = &lab.hosted;
        hosted.state().pull(PULL).is_behind = true;
        let strict = hosted::Rules { wants_up_to_date: true, ..Default::default() };
        for (rules, reasons) in [
            (
                hosted::Rules { wants_code_owner: true, ..strict.clone() },
                ["code owner", "not approved"],
            ),
            (
                hosted::Rules { wants_resolved_threads: true, ..strict.clone() },
                ["must be resolved", "discussions not resolved"],
            ),
        ] {
            let forge = lab.under(rules.clone());
            assert_eq!(forge.lacks_approval(PULL).unwrap(), rules.wants_code_owner);
            let refusal = merge(&forge);
            let reason = hosted.either(reasons[0], reasons[1]);
            assert!(
                matches!(&refusal, MergeResult::Refused(said) if said.contains(reason)),
                "{refusal:?}"
            );
        }
        assert_eq!(merge(&lab.under(strict)), MergeResult::Behind);
        assert_eq!(merge(&lab.under(hosted::Rules::default())), MergeResult::Done);
        lab.check_exchanges();
    });
}

/// Sources: GitHub's mutations `enqueuePullRequest`, with `expectedHeadOid`, and
/// `dequeuePullRequest`. GitLab's `doc/api/merge_trains.md`, and `lib/api/merge_requests.rb`, in
/// which the call that cancels answers 201 even if it fails.
#[test]
fn a_queue_gets_only_the_given_commit_and_only_once_and_gives_it_back() {
    on_both(|lab| {
        let hosted = &lab.hosted;
        hosted.state().check(PULL, true);
        let forge = lab.under(hosted::Rules { has_queue: true, ..Default::default() });
        let other = forge.merge(PULL, &"b".repeat(40).parse().unwrap(), Merge, || Ok(true));
        assert!(is_refused_with(other.unwrap(), hosted.either("422 expected head", "409")));
        assert_eq!(forge.merge(PULL, &head(), Merge, || Ok(false)).unwrap(), MergeResult::Withheld);
        assert!(!forge.is_queued(PULL).unwrap());

        let checks = forge.checks(&lab.pull()).unwrap();
        hosted.twist(hosted.either("POST enqueue", "POST /merge_requests/101"), Answer::Lost);
        assert_eq!([merge(&forge), merge(&forge)], [MergeResult::Queued, MergeResult::Queued]);
        assert!(forge.is_queued(PULL).unwrap() && lab.pull().state == PullState::Open);
        assert_eq!(forge.checks(&lab.pull()).unwrap(), checks);

        let leave = hosted.either("POST dequeue", "POST /cancel_merge_when_pipeline_succeeds");
        hosted.twist(leave, Answer::json(201, json!({ "status": "error" })));
        assert!(forge.leave_queue(PULL).is_err());
        hosted.twist(leave, Answer::Lost);
        forge.leave_queue(PULL).unwrap();
        assert!(!hosted.state().pull(PULL).is_queued && !hosted.has_twists());

        let sent: Vec<_> = hosted.api.calls().iter().map(|call| call.body.to_string()).collect();
        let queuings = sent.iter().filter(|body| body.contains(Hosted::HEAD));
        assert_eq!(queuings.count(), 1);
        assert!(
            sent.iter()
                .all(|body| !body.to_lowercase().contains("auto") && !body.contains("when_"))
        );
    });
}

#[test]
fn a_real_gitea_that_only_fast_forwards_or_wants_the_latest_base_finds_a_branch_behind() {
    let sample = Sample::new();
    let gitea = start_gitea(&sample);
    let behind = sample.commit(&[("a", "one")]);
    sample.git("push origin HEAD:refs/heads/work");
    sample.git("switch --detach HEAD~");
    sample.commit(&[("b", "two")]);
    sample.git("push origin HEAD:refs/heads/main");
    let forge = connect_to_gitea(&gitea, &sample, gitea.token(&["all"]));
    let pull = open_on_gitea(&gitea, &forge).number;
    let merge = |commit, method| {
        wait_until("Gitea's check", || !forge.require_pull(pull).unwrap().is_checking);
        forge.merge(pull, commit, method, || Ok(true)).unwrap()
    };

    let protection = json!({ "rule_name": "main", "block_on_outdated_branch": true });
    gitea.call("bot", "POST branch_protections", protection);
    assert_eq!(merge(&behind, Merge), MergeResult::Behind);
    gitea.call("bot", "DELETE branch_protections/main", serde_json::Value::Null);
    let styles = json!({
        "has_pull_requests": true, "allow_fast_forward_only_merge": true, "allow_rebase": false,
        "allow_rebase_explicit": false,
    });
    gitea.call("bot", "PATCH /repos/bot/app", styles);
    assert_eq!(merge(&behind, Rebase), MergeResult::Behind);

    sample.git(&format!("merge {behind}"));
    sample.git("push origin HEAD:refs/heads/work");
    let updated = sample.repository.head().unwrap();
    forge.fetch_pull(&forge.require_pull(pull).unwrap()).unwrap();
    assert_eq!(merge(&updated, Rebase), MergeResult::Done);
    assert_eq!(forge.fetch_base().unwrap(), updated);
}
