//! These tests find a fork from a checkout's remotes.

use ringwall_base::git::sample::Sample;
use ringwall_lab::check_against_github_description;
use ringwall_lab::hosted::Hosted;
use ringwall_policy::Forge as Settings;

use super::{PULL, proposal};
use crate::forge::{CheckState, Forge, Site, Token};

/// Connects from a checkout that `lines` of git set up. In those, FORK and BASE stand for the
/// addresses of the two repositories, and ELSEWHERE for that of a namesake on another host.
fn connect(hosted: &Hosted, lines: &[&str], policy: &str) -> Forge {
    let sample = Sample::new();
    let url = &hosted.api.url;
    for line in lines {
        let line = line.replace("FORK", &format!("{url}/bot/app.git"));
        let line = line.replace("BASE", &format!("{url}/{}.git", hosted.repository));
        sample.git(&line.replace("ELSEWHERE", &format!("https://a.test/{}", hosted.repository)));
    }
    let policy = format!("version = 1\n[forge]\nkind = '{}'\n{policy}", hosted.kind);
    let settings: Settings = ringwall_policy::Policy::parse(&policy).unwrap().forge.clone();
    let site = Site::of(&sample.repository, &settings).unwrap();
    let token = Token::new(Hosted::TOKEN.into(), String::new(), || None);
    Forge::with(token, site, &sample.repository, &settings).unwrap()
}

const CLONED: [&str; 2] = ["remote add origin FORK", "remote add upstream BASE"];

/// Source: `cli/cli`, `context/context.go`: the base is the remote with `gh-resolved`, or else the
/// first of `upstream`, `github` and `origin`.
#[test]
fn the_base_and_the_fork_are_found_from_the_remotes_as_gh_finds_them() {
    let hosted = Hosted::start("github", None);
    let found = |lines: &[&str], policy| {
        let forge = connect(&hosted, lines, policy);
        format!("{} from {}", forge.about.name, forge.push_remote().name)
    };
    let [origin, upstream] = CLONED;
    let parent = "remote add parent BASE";
    assert_eq!(found(&CLONED, ""), "acme/app from origin");
    assert_eq!(found(&[origin, parent], ""), "bot/app from origin");
    assert_eq!(found(&[origin, parent], "repository = 'acme/app'"), "acme/app from origin");
    for default in
        ["config remote.parent.gh-resolved base", "config remote.origin.gh-resolved acme/app"]
    {
        assert_eq!(found(&[origin, parent, default], ""), "acme/app from origin");
    }
    let triangle =
        ["remote add origin BASE", "remote add mine FORK", "config remote.pushDefault mine"];
    assert_eq!(found(&triangle, ""), "acme/app from mine");
    assert_eq!(found(&triangle[..2], ""), "acme/app from origin");

    // Work stays in the fork if that was chosen, if it would become public, and if the other remote is not its parent.
    let chosen = "config remote.origin.gh-resolved base";
    assert_eq!(found(&[origin, upstream, chosen], ""), "bot/app from origin");
    assert_eq!(found(&CLONED, "remote = 'origin'"), "bot/app from origin");
    assert_eq!(found(&CLONED, "repository = 'bot/app'"), "bot/app from origin");
    assert_eq!(found(&[origin, "remote add upstream ELSEWHERE"], ""), "bot/app from origin");
    hosted.state().is_public = true;
    assert_eq!(found(&CLONED, ""), "bot/app from origin", "a private fork's work is published");
    assert_eq!(found(&CLONED, "repository = 'acme/app'"), "acme/app from origin");
    hosted.state().is_public = false;
    hosted.state().is_fork_detached = true;
    assert_eq!(found(&CLONED, ""), "bot/app from origin", "a copy counts as a fork");
}

/// Sources: `head` as `owner:branch` in GitHub's `pulls/create`. In GitLab's
/// `doc/api/merge_requests.md`, the request goes to the fork, with `target_project_id`.
#[test]
fn a_forks_branch_gets_its_own_pull_request_in_the_base() {
    for kind in Hosted::KINDS {
        let hosted = Hosted::start(kind, None);
        hosted.state().is_outsider = true;
        hosted.state().open("writer", "work");
        let forge = connect(&hosted, &CLONED, "");
        let [pull, again] = [(); 2].map(|()| forge.open(&proposal("work")).unwrap());
        assert_eq!((pull.number, again.number, pull.is_fork), (PULL + 1, PULL + 1, true));
        assert!(
            forge.has_branch_of(&pull) && !forge.has_branch_of(&forge.require_pull(PULL).unwrap())
        );
        assert!(!forge.rules().unwrap().may_merge);
        hosted.state().check(pull.number, false);
        assert_eq!(forge.checks(&pull).unwrap()[1].state, CheckState::Failed);

        // A pull request that an earlier run opened within the fork has a number of the fork's.
        assert_eq!(forge.fork_that_has("https://forge.test/bot/app/pull/101"), Some("bot/app"));
        assert_eq!(forge.fork_that_has(&pull.url), None);
        if kind == "github" {
            check_against_github_description(&hosted.api);
        }
    }
}
