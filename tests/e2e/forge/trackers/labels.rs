//! These tests limit a label to one project of Jira, or to one team of Linear.

use ringwall_lab::{Program, Project};

use super::site::{Issue, Site};
use crate::forge::{branches, ringwall, set_policy};

const TRACKERS: [(&str, &str); 2] = [("jira", "project"), ("linear", "team")];

struct Lab {
    project: Project,
    site: Site,
}

impl Lab {
    fn new() -> Lab {
        let project = Project::new();
        set_policy(&project, "'implement'", "");
        let issue = |key, label| Issue { key, label, ..Issue::default() };
        let site = Site::start([
            issue("APP-1", "ready"),
            issue("APP-2", "APP/a:b"),
            Issue { children: &["APP-4", "OPS-2"], ..issue("APP-3", "parent") },
            issue("APP-4", ""),
            issue("OPS-1", "ready"),
            issue("OPS-2", ""),
        ]);
        Lab { project, site }
    }

    fn work(&self, label: &str) -> Program {
        self.site.serve(ringwall(&self.project, "work --label").arg(label))
    }
}

#[test]
fn a_label_with_a_project_takes_only_its_issues_and_one_without_says_what_it_reached() {
    let lab = Lab::new();
    for (tracker, word) in TRACKERS {
        let work = |rest: &str| lab.work(&format!("{tracker}{rest}"));
        assert_eq!(branches(work("@app:ready")), "feat/APP-1-item");
        work("@APP:ready").arg("--dry-run").run().code(0).never_says("is not limited");

        assert_eq!(branches(work(":ready")), "feat/APP-1-item feat/OPS-1-item");
        let unlimited = work(":ready").arg("--dry-run").run().code(0);
        let warning = format!("is not limited to a {word}, and reached APP, OPS.");
        unlimited.says(&warning).says(&format!("{tracker}@APP:ready"));

        for label in [":APP/a:b", "@APP:APP/a:b"] {
            assert_eq!(branches(work(label)), "feat/APP-2-item");
        }
    }
}

#[test]
fn an_unknown_project_is_an_error_and_one_with_no_such_issue_is_not() {
    let lab = Lab::new();
    for (tracker, word) in TRACKERS {
        let work = |rest: &str| lab.work(&format!("{tracker}{rest}")).arg("--dry-run").run();
        for key in ["NOPE", "", "APP\" OR project = \"OPS", "../project/APP"] {
            let refused = work(&format!("@{key}:ready")).code(2).never_says("No open issue");
            refused.says(&format!("has no {word} with the key"));
        }
        work("@OPS:parent").code(0).says("No open issue matches the label \"parent\" in OPS");
    }
}

#[test]
fn a_child_in_another_project_is_left_out_unless_it_is_named_too() {
    let lab = Lab::new();
    for (tracker, _) in TRACKERS {
        let work = || lab.work(&format!("{tracker}@APP:parent"));
        assert_eq!(branches(work()), "feat/APP-4-item");
        work().arg("--dry-run").run().says("APP-3 has the child OPS-2, which is left out");

        let both = "feat/APP-4-item feat/OPS-2-item";
        assert_eq!(branches(work().arg(format!("{tracker}:OPS-2"))), both);
        assert_eq!(branches(lab.work(&format!("{tracker}:parent"))), both);
    }
}
