//! These tests give Jira's issues the wiki markup of its "Text Formatting Notation Help". Version 2
//! of the API sends a smart link as `[address|address|smart-link]`.

use ringwall_lab::Project;

use super::site::{Issue, Site};
use crate::forge::{branches, ringwall, set_policy};

fn issue(key: &'static str, text: &str) -> Issue {
    Issue { key, text: text.into(), ..Issue::default() }
}

#[test]
fn blockers_and_children_are_found_in_wiki_markup() {
    let project = Project::on_stand_in();
    set_policy(&project, "'implement'", "");
    let site = Site::start([issue("APP-1", ""), issue("APP-2", ""), issue("APP-3", "")]);
    let work = |text: &str, words: &str| {
        let url = format!("{}/browse/APP-2", site.api.url);
        site.issues.lock().unwrap()[0].text = text.replace("URL", &url);
        site.serve(ringwall(&project, &format!("work {words}")))
    };
    for blocked in [
        "h2. Blocked by\r\n# APP-2\r\n\r\nh2. Notes\r\nAPP-3",
        "h2. Depends on\n* [URL|URL|smart-link]\n{code}APP-3{code}",
        "## Blocked by\n- APP-2",
    ] {
        let alone = work(blocked, "jira:APP-1").run().code(3);
        alone.says("APP-1 is blocked by APP-2, which is open");
        let both = work(blocked, "jira:APP-1 jira:APP-2");
        assert_eq!(branches(both), "feat/APP-2-item feat/APP-1-item", "{blocked}");
    }
    let example = "{noformat}\n## Blocked by\nAPP-2\n{noformat}";
    assert_eq!(branches(work(example, "jira:APP-1")), "feat/APP-1-item");
    let parent = "h2. Tasks\n# [Search|URL]\n# [APP-3] Sort";
    assert_eq!(branches(work(parent, "jira:APP-1")), "feat/APP-2-item feat/APP-3-item");
}

#[test]
fn the_spec_has_all_that_jira_shows_and_a_spec_of_the_first_release_still_matches() {
    const EDITED: &str = "no longer reads as the spec";
    let project = Project::on_stand_in();
    set_policy(&project, "'implement'", "");
    let whole = "Keep <!-- this --> in List<T>.\u{200b}\r\n\r\n[Note]: soon";
    // Release 0.1.0 made this spec from the text above, so the unit of APP-2 stands for one of its.
    let shortened = "Keep  in List<T>.";
    let site = Site::start([issue("APP-1", whole), issue("APP-2", shortened)]);
    let work = |words: &str| site.serve(ringwall(&project, &format!("work {words}"))).run().code(0);
    work("jira:APP-1 jira:APP-2");
    let spec = project.git(["show", "feat/APP-1-item:changes/0001-item/spec.md"]);
    assert_eq!(spec, "# Item\n\nKeep <!-- this --> in List<T>.\n\n[Note]: soon");

    site.issues.lock().unwrap()[1].text = whole.into();
    work("jira:APP-1 jira:APP-2 --dry-run").never_says(EDITED);

    site.issues.lock().unwrap()[0].text = whole.replace("this", "that");
    site.issues.lock().unwrap()[1].text = whole.replace("Keep", "Drop");
    let edited = work("jira:APP-1 jira:APP-2 --dry-run");
    edited.says(&format!("APP-1 {EDITED}")).says(&format!("APP-2 {EDITED}"));
}
