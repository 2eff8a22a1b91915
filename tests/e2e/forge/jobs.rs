//! These tests run the CI jobs of docs/ci.md, as each forge's runner would.

use std::fs;

use ringwall_lab::hosted::Hosted;
use ringwall_lab::{Program, Project, Ran, repository};
use serde_json::Value;

use super::{PATIENCE, set_policy, text};

const MODEL_KEY: &str = "k3y";

/// These are the values of the expressions that GitHub's jobs may give to a step.
const EXPRESSIONS: [(&str, &str); 4] = [
    ("${{ github.event.repository.default_branch }}", "main"),
    ("${{ github.event.pull_request.number }}", "101"),
    ("${{ github.token }}", Hosted::TOKEN),
    ("${{ secrets.ANTHROPIC_API_KEY }}", MODEL_KEY),
];

/// Holds a public repository whose policy names no forge. Its pull request 101 changes a file, and
/// replaces the policy with one that is not valid.
struct Ci {
    project: Project,
    hosted: Hosted,
    digest: String,
}

impl Ci {
    fn new(kind: &'static str) -> Ci {
        let project = Project::on_stand_in();
        let hosted = Hosted::start(kind, None);
        project.write("notes.txt", "one\n");
        set_policy(&project, "'implement', 'review', 'security'", "");
        let publish = "git switch -qc theirs; echo two >> notes.txt
            echo 'version = 1\nnetwrok = 1' > ringwall.toml; git commit -qam Change
            git init -q --bare ../origin.git; git push -q ../origin.git main theirs; cd ..
            mkdir -p release/bin; ln -s \"$PROGRAM\" release/bin; tar czf release.tar.gz release
            sha256sum release.tar.gz | cut -d ' ' -f 1";
        let digest = project.sh(publish).env("PROGRAM", project.installed()).ok().trim().to_owned();
        hosted.state().bare = Some(project.scratch("origin.git"));
        hosted.state().is_public = true;
        hosted.state().open("writer", "theirs");
        Ci { project, hosted, digest }
    }

    /// Runs a job's script in a new repository that has only a remote, with an empty state folder.
    fn run(&self, script: &str, variables: &[(&str, &str)]) -> Ran {
        let Ci { project, hosted, digest } = self;
        let remote = format!("{}/{}.git", hosted.api.url, hosted.repository);
        let bare = project.scratch("origin.git");
        let start = format!(
            "rm -rf ../job; mkdir -p ../job/checkout ../job/temporary; cd ../job/checkout
            git init -q; git remote add origin {remote}; git config url.{}.insteadOf {remote}",
            bare.display()
        );
        let shell = project.program("bash").args(["-eo", "pipefail", "-c"]);
        shell
            .arg(format!("{start}\n{script}"))
            .env("XDG_STATE_HOME", project.scratch("job/state"))
            .env(
                "RINGWALL_ARCHIVE",
                format!("file://{}", project.scratch("release.tar.gz").display()),
            )
            .env("RINGWALL_SHA256", digest)
            .envs(variables.iter().copied())
            .patience(PATIENCE)
            .run()
    }

    /// Runs the job of a workflow. The event `pull_request` would check out the branch `change`.
    fn run_workflow(&self, name: &str, change: &str) -> Ran {
        let workflow = parsed(&format!(".github/workflows/ringwall-{name}.yml"));
        let mut script = "touch \"$GITHUB_PATH\"\n".to_owned();
        for step in workflow["jobs"][name]["steps"].as_array().unwrap() {
            let Some(commands) = step["run"].as_str() else {
                assert!(text(&step["uses"]).starts_with("actions/checkout@"), "{step}");
                let depth = &step["with"]["fetch-depth"];
                script += &match step["with"]["ref"].as_str().map(evaluated) {
                    Some(branch) => checkout(branch, depth, &format!("-B {branch}")),
                    None => checkout(change, depth, "--detach"),
                };
                continue;
            };
            assert!(!commands.contains("${{"), "an expression is pasted into a shell: {commands}");
            script += "(PATH=$(tr '\\n' : < \"$GITHUB_PATH\")$PATH\n";
            if step["shell"] != "bash" {
                script += "set +o pipefail\n";
            }
            for (name, value) in step["env"].as_object().into_iter().flatten() {
                script += &format!("export {name}={}\n", evaluated(text(value)));
            }
            script += &format!("{commands}\n)\n");
        }
        let temporary = self.project.scratch("job/temporary").display().to_string();
        let variables = [
            ("GITHUB_SERVER_URL", self.hosted.api.url.as_str()),
            ("GITHUB_PATH", &format!("{temporary}/path")),
            ("RUNNER_TEMP", &temporary),
        ];
        self.run(&script, &variables)
    }

    /// Runs a job of GitLab's in the pipeline of a merge request from the branch `change`.
    fn run_gitlab_job(&self, name: &str, change: &str) -> Ran {
        let jobs = parsed(".gitlab-ci.yml");
        let job = &jobs[format!("ringwall-{name}")];
        let mut script = checkout(change, &job["variables"]["GIT_DEPTH"], "--detach");
        let parts = [&jobs[text(&job["extends"])]["before_script"], &job["script"]];
        for line in parts.into_iter().flat_map(|part| part.as_array().unwrap()) {
            script += &format!("{}\n", text(line));
        }
        let mut variables = vec![
            ("CI_SERVER_URL", self.hosted.api.url.as_str()),
            ("CI_DEFAULT_BRANCH", "main"),
            ("CI_MERGE_REQUEST_IID", "101"),
        ];
        if job["environment"]["name"] == "ringwall-review" {
            variables.extend([("GITLAB_TOKEN", Hosted::TOKEN), ("ANTHROPIC_API_KEY", MODEL_KEY)]);
        }
        self.run(&script, &variables)
    }
}

/// Gives the block of the manual whose first line names this file.
fn file(path: &str) -> String {
    let page = fs::read_to_string(repository().join("docs/ci.md")).unwrap();
    let (_, rest) = page.split_once(&format!("```yaml\n# {path}\n")).unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

/// Parses [`file`], with each scalar as text.
fn parsed(path: &str) -> Value {
    let convert =
        "import json, sys, yaml; print(json.dumps(yaml.load(sys.stdin, yaml.BaseLoader)))";
    Program::new("/usr/bin/python3").args(["-c", convert]).input(file(path)).run().code(0).json()
}

fn evaluated(expression: &str) -> &'static str {
    let known = EXPRESSIONS.iter().find(|(known, _)| *known == expression);
    known.unwrap_or_else(|| panic!("{expression} is not known to be safe")).1
}

/// Gives the commands with which a runner checks out a branch. Only the depth 0 gets its history.
fn checkout(branch: &str, depth: &Value, how: &str) -> String {
    let shallow = if depth == "0" { "" } else { "--depth 1" };
    format!("git fetch -q {shallow} origin {branch}; git checkout -q {how} FETCH_HEAD\n")
}

fn check_both_jobs(kind: &'static str, run_job: fn(&Ci, &str, &str) -> Ran) {
    let mut ci = Ci::new(kind);
    run_job(&ci, "policy", "main").code(0).says("is valid");
    run_job(&ci, "policy", "theirs").code(2).says("netwrok");
    assert!(ci.hosted.api.calls().is_empty());

    // The pull request's policy is not valid, so no review could have followed it.
    let review = run_job(&ci, "review", "theirs").code(1).says("review: started");
    let review = review.never_says(Hosted::TOKEN).never_says(MODEL_KEY);
    // The log has the policy, and so the script that makes the security finding.
    let mut log = review.stdout.lines().chain(review.stderr.lines());
    assert_eq!(log.find(|line| line.contains("HOLE") && !line.starts_with("widens")), None);
    assert_eq!(ci.hosted.state().posted(101, "Ringwall's review of").len(), 1);
    assert!(ci.hosted.state().posted(101, "HOLE").is_empty());

    ci.digest = "0".repeat(64);
    for job in ["policy", "review"] {
        run_job(&ci, job, "main").code(1).says("did NOT match").never_says("started");
    }
}

#[test]
fn the_manuals_github_jobs_fail_a_bad_policy_and_post_a_review() {
    check_both_jobs("github", Ci::run_workflow);
}

#[test]
fn the_manuals_gitlab_jobs_fail_a_bad_policy_and_post_a_review() {
    check_both_jobs("gitlab", Ci::run_gitlab_job);
}

#[test]
fn actionlint_accepts_the_manuals_workflows() {
    let lint = |workflow: &str| Program::new("actionlint").arg("-").input(workflow).run();
    for name in ["policy", "review"] {
        let workflow = file(&format!(".github/workflows/ringwall-{name}.yml"));
        lint(&workflow).code(0);
        lint(&workflow.replace("contents:", "content:")).code(1).says("unknown permission");
    }
}
