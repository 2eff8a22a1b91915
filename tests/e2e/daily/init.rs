//! These tests take small projects from `ringwall init --yes` to a passing gate, with the real package
//! managers and the lab's registries.

use ringwall_lab::{Project, image};
use serde_json::json;

use super::set_user_settings;
use crate::egress::registries;
use crate::pipeline::{PATIENCE, add_units, list, text};

/// The agent writes what every project's test wants, so each gate is red before and green after.
const AGENT: &str = r#"pipeline.harness = 'script'
    [harness.script]
    command = ['sh', '-ec', '''
    cat > /dev/null
    case $RINGWALL_ROLE in
    planner) echo '1. Write it.' > $RINGWALL_UNIT/plan.md ;;
    implementer) echo 42 > answer ;;
    esac
    git add --all && git commit --quiet --message Work || true
    printf '```json\n{"outcome": "done", "summary": "Done."}\n```\n'
    ''']"#;

const NODE_TEST: &str = "require('assert').equal(require('greeting'), 'hello from npm')
    require('fs').statSync('answer')";

const PYTHON_TEST: &str = "import greeting\ndef test_it():\n    assert greeting.TEXT == 'hello from pip' and open('answer').read()\n";

const NPM: &str = "https://packages.test/npm/";
const PIP: &str = "https://packages.test/pip/";
const GO: &str = "https://packages.test/go";

/// Makes a project with `files`, whose user's settings name the lab's registries.
fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    registries(&project.hosts, &project.scratch("registries"));
    let cargo = "source.crates-io.replace-with = 'lab'\nsource.lab.registry = 'sparse+https://packages.test/cargo/'";
    project.write(project.home.join(".npmrc"), format!("registry={NPM}\n"));
    project
        .write(project.home.join(".config/pip/pip.conf"), format!("[global]\nindex-url = {PIP}\n"));
    project.write(project.home.join(".cargo/config.toml"), cargo);
    project.write(".gitignore", "node_modules\n.venv\n__pycache__\ntarget\n.yarn\n.pnp.*\n");
    files.iter().for_each(|(path, text)| project.write(path, text));
    set_user_settings(&project, AGENT);
    project
}

/// Has the real manager write its lockfile. Nothing else of that sandbox is left.
#[track_caller]
fn lock(project: &Project, sandbox: &str, script: &str) {
    let policy = project.hosts.policy(&format!("network.allow = ['packages.test']\n{sandbox}"));
    project.write("ringwall.toml", policy.to_string());
    project.ringwall(["policy", "apply", "--yes"]).ok();
    project.sandbox(script).patience(PATIENCE).ok();
    project.wait_for_sweepers();
    project
        .sh("chmod -R u+w ~; rm -r ringwall.toml ~/.local/state/ringwall/projects; git clean -qdfX")
        .ok();
}

/// Runs `init`, and a unit under its policy. That gets only the lab's resolver, range and root, which
/// stand for the internet's.
#[track_caller]
fn passes(project: &Project, said: &[&str], gates: &[&str]) {
    project.commit("Add the project");
    let init = project.ringwall(["init", "--yes", "--no-compose"]).env("GOPROXY", GO).run().code(0);
    said.iter().fold(init, |init, text| init.says(text)).never_says("ringwall learn");
    project
        .write("ringwall.toml", project.hosts.policy(&project.read("ringwall.toml")).to_string());
    project.ringwall(["policy", "apply", "--yes"]).ok();
    add_units(project, &["answer"]);

    let work = project.ringwall(["work", "1"]).patience(PATIENCE).run();
    work.code(0).says("already red before any work").never_says("matches no");
    let receipt = project.ringwall(["status", "1", "--json"]).run().json();
    let step =
        list(&receipt["steps"]).iter().rfind(|step| step["stage"]["name"] == "gates").unwrap();
    assert_eq!(step["report"]["verdict"]["type"], "passed", "{step}");
    let ran = list(&step["report"]["gates"]).iter().map(|gate| text(&gate["name"]));
    assert_eq!(Vec::from_iter(ran), gates);
}

/// Shows that setup and the gate also work on the checkout, twice over, and leave nothing in it.
#[track_caller]
fn passes_in_place(project: &Project, gate: &str) {
    project.git(["merge", "--quiet", "feature-0001-answer"]);
    for flag in ["--quiet", "--fresh-setup"] {
        project.ringwall(["run", flag, "--", "sh", "-ec", gate]).patience(PATIENCE).ok();
    }
    assert_eq!(project.git(["status", "--porcelain"]), "");
}

fn node_project() -> Project {
    let manifest = json!({ "name": "app", "scripts": { "test": "node test.js" }, "dependencies": { "greeting": "1" } });
    project(&[("package.json", &manifest.to_string()), ("test.js", NODE_TEST)])
}

#[test]
fn an_npm_project_passes_its_gate() {
    let project = node_project();
    lock(&project, "", &format!("npm install --no-audit --registry {NPM}"));
    passes(&project, &["Found npm, from package-lock.json", "setup: npm ci"], &["tests"]);
    passes_in_place(&project, "npm test");
}

#[test]
fn a_pnpm_project_passes_its_gate() {
    let project = node_project();
    let script = format!(
        "export NPM_CONFIG_REGISTRY={NPM}; npm install -g --no-audit pnpm; pnpm install --lockfile-only --store-dir /tmp"
    );
    lock(&project, "", &script);
    passes(&project, &["Found pnpm", "gate tests: pnpm run test"], &["tests"]);
    passes_in_place(&project, "pnpm test");
}

#[test]
fn a_yarn_4_project_passes_its_gate() {
    let project = node_project();
    let script = format!(
        "npm install -g --no-audit --registry {NPM} @yarnpkg/cli-dist; YARN_NPM_REGISTRY_SERVER={NPM} yarn install"
    );
    lock(&project, "", &script);
    passes(&project, &["Found yarn", "yarn install --immutable"], &["tests"]);
}

#[test]
fn a_uv_project_passes_its_gate() {
    let manifest = "project = { name = 'app', version = '1', requires-python = '>=3.11', dependencies = ['greeting'] }
        dependency-groups.tests = ['pytest']";
    let project = project(&[("pyproject.toml", manifest), ("tests/test_it.py", PYTHON_TEST)]);
    lock(&project, "", &format!("uv lock --default-index {PIP}"));
    project.write(".python-version", "3.99\n");
    passes(&project, &["Found uv", "uv sync --frozen --group tests"], &["tests"]);
    passes_in_place(&project, "uv run pytest");
}

#[test]
fn a_poetry_project_passes_its_gate() {
    let manifest = format!(
        "[tool.poetry]
        package-mode = false
        dependencies = {{ python = '^3.11', greeting = '*' }}
        group.dev.dependencies.pytest = '*'
        source = [{{ name = 'lab', url = '{PIP}' }}]"
    );
    let project = project(&[("pyproject.toml", &manifest), ("tests/test_it.py", PYTHON_TEST)]);
    lock(
        &project,
        "",
        &format!(
            "python3 -m venv .venv; pip install --quiet --index-url {PIP} poetry; poetry lock"
        ),
    );
    passes(&project, &["Found poetry", "gate tests: poetry run python -m pytest"], &["tests"]);
}

#[test]
fn a_project_of_cargo_and_go_gets_debians_compilers_and_passes_its_gates() {
    let go_test = "package app\nimport (\"os\"; \"testing\"; \"packages.test/greeting\")
        func TestIt(t *testing.T) { if _, err := os.Stat(\"../answer\"); err != nil { t.Fatal(greeting.Text) } }";
    let project = project(&[
        ("Cargo.toml", "package = { name = 'app', edition = '2021' }\ndependencies.greeting = '1'"),
        ("src/lib.rs", "#[test] fn it() { std::fs::read(\"answer\").expect(greeting::TEXT); }"),
        ("tool/go.mod", "module app\ngo 1.18\nrequire packages.test/greeting v1.0.0\n"),
        ("tool/it_test.go", go_test),
    ]);
    let script = format!(
        "mkdir ~/.cargo; echo \"{}\" > ~/.cargo/config.toml; export GOPROXY={GO} GOSUMDB=off
         cargo generate-lockfile; (cd tool; go mod tidy)
         cargo install greeting; go install packages.test/greeting/go-greeting@v1.0.0
         bash -lec 'cargo-greeting; go-greeting'",
        project.read(project.home.join(".cargo/config.toml"))
    );
    lock(&project, "sandbox.packages = ['cargo-web | cargo', 'golang-go']", &script);
    passes(&project, &["Found cargo", "Found go", "cargo-web | cargo"], &["cargo", "tool-go"]);
}

#[test]
fn a_dev_container_passes_its_gate_with_its_image_commands_variables_and_database() {
    let settings = r#"{
        // The services are in the Compose file.
        "dockerComposeFile": "compose.yaml", "service": "app",
        "containerEnv": { "MODE": "dev" }, "forwardPorts": [3000],
        "postCreateCommand": "echo made > ~/created",
        "mounts": ["source=data,target=/data,type=volume"],
    }"#;
    let compose = json!({ "services": {
        "app": { "build": ".", "environment": ["DATABASE=db/5432"] },
        "db": {
            "image": image::full(), "user": "postgres", "expose": [5432],
            "command": "/start", "volumes": ["../postgres.sh:/start"],
        },
    } });
    let check =
        "cat /built ~/created answer && test $$MODE = dev && bash -c \": < /dev/tcp/$$DATABASE\"";
    let project = project(&[
        (".devcontainer/devcontainer.json", settings),
        (".devcontainer/compose.yaml", &compose.to_string()),
        (".devcontainer/Dockerfile", &format!("FROM {}\nRUN touch /built\n", image::tools())),
        ("postgres.sh", include_str!("../egress/fixtures/postgres.sh")),
        ("Makefile", &format!("test:\n\t{check}\n")),
    ]);
    passes(
        &project,
        &["Imported .devcontainer/devcontainer.json", "`mounts`: add", "[3000]"],
        &["tests"],
    );
    project.sandbox("echo >> .devcontainer/compose.yaml").run().fails().says("Read-only");
}

#[test]
fn a_damaged_manifest_is_named_with_the_place_of_its_fault() {
    let project = Project::new();
    project.write("package.json", "{\n\"name\": \"shop\",}");
    project.write("api/pyproject.toml", "[project]\nname = shop");
    project.write("jobs/pyproject.toml", "[project]\nname = 'jobs'");
    let ran = project.ringwall(["init", "--yes", "--no-compose"]).run().code(0);
    ran.says("cannot read package.json, so the proposal ignores it: trailing comma at line 2")
        .says("cannot read api/pyproject.toml, so the proposal ignores it: TOML parse error at line 2")
        .never_says("cannot read jobs");
}

#[test]
fn init_drafts_a_policy_from_the_project_and_the_machine() {
    let project = Project::new();
    project.write(".npmrc", "registry=https://packages.test/npm/\n");
    let init = || {
        project
            .ringwall(["init", "--no-compose"])
            .env("HTTPS_PROXY", "http://me:pw@proxy.test:3128")
    };
    init()
        .run()
        .code(0)
        .says("packages.test for reading only, from")
        .says("upstream_proxy = ")
        .never_says("pw@");
    assert!(!project.read("ringwall.toml").contains("proxy.test"));
    project.ringwall(["policy", "check", "packages.test"]).ok();
    project.ringwall(["policy", "apply"]).run().code(0).never_says("differs");

    init().args(["--preset", "github"]).run().code(2).says("already there");
    std::fs::remove_file(project.dir.join("ringwall.toml")).unwrap();
    init().args(["--preset", "github", "--yes"]).ok();
    let file = project.read("ringwall.toml");
    assert!(
        file.contains("\"http://proxy.test:3128\"")
            && file.contains("github")
            && !file.contains("pw@")
    );
}
