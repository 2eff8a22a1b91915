use super::*;
use crate::init::discover::UserEnvironment;
use crate::init::files::folder_with;

const WITH_TEST: &str = r#"{"scripts": {"test": "node --test"}}"#;

fn parts_of(files: &[(&str, &str)]) -> (Vec<Part>, Vec<(String, String)>) {
    let project = folder_with(files);
    let home = project.path().join("absent");
    let user = UserEnvironment { home, variable: |_| None, output: |_, _| String::new() };
    let files = ProjectFiles::list(project.path());
    let parts = parts(&files, &mut Registries::find(&files, &user), false);
    let gates = gates(&files, &parts);
    (parts, gates)
}

/// Gives the lines of setup and then the gates, however the files were saved.
fn proposed(files: &[(&str, &str)]) -> String {
    let savings: [fn(&str) -> String; 2] =
        [str::to_owned, |text| format!("\u{feff}{}", text.replace('\n', "\r\n"))];
    let [clean, windows] = savings.map(|save| {
        let saved: Vec<_> = files.iter().map(|(path, text)| (*path, save(text))).collect();
        let (parts, gates) =
            parts_of(&Vec::from_iter(saved.iter().map(|(path, text)| (*path, &**text))));
        let setup =
            parts.iter().flat_map(|part| [part.recipe.tools.clone(), part.install()].concat());
        setup
            .chain(gates.iter().map(|(name, run)| format!("{name}: {run}")))
            .collect::<Vec<_>>()
            .join("\n")
    });
    assert_eq!(clean, windows);
    clean
}

#[test]
fn the_lockfile_chooses_the_node_manager_and_its_version() {
    for (lock, text, expected) in [
        ("package-lock.json", "{}", "npm ci\ntests: npm run test"),
        ("pnpm-lock.yaml", "lockfileVersion: '6.0'\n", " pnpm@8\n"),
        ("pnpm-lock.yaml", "lockfileVersion: '9.0'\n", " pnpm@10\n"),
        ("yarn.lock", "# yarn lockfile v1\n", " yarn@1\nyarn install --frozen-lockfile\n"),
        (
            "yarn.lock",
            "# Yarn\n\n__metadata:\n  version: 8\n",
            "/cli-dist@4\nyarn install --immutable\n",
        ),
        ("bun.lock", "{}", "bun install --frozen-lockfile\ntests: bun run test"),
    ] {
        let proposed =
            proposed(&[("package.json", WITH_TEST), ("package-lock.json", "{}"), (lock, text)]);
        assert!(proposed.contains(expected), "{proposed}");
    }
    let named = r#"{"packageManager": "pnpm@9.1.0+sha512.0; id"}"#;
    assert!(proposed(&[("package.json", named), ("yarn.lock", "")]).contains(" pnpm@9.1.0\n"));
}

#[test]
fn each_part_of_a_monorepo_has_its_own_installation_and_gate_and_a_name_stays_text() {
    let files = [
        ("package.json", "{}"),
        (
            "-my web;/package.json",
            r#"{"scripts": {"test": "playwright test", "build": "vite build"}}"#,
        ),
        ("-my web;/package-lock.json", "{}"),
        (
            "backend/pyproject.toml",
            "[project.optional-dependencies]\nall = ['pytest']\ntests = ['pytest']\n",
        ),
        ("backend/uv.lock", ""),
        ("backend/app/tests/test_a.py", ""),
        ("examples/a/pyproject.toml", ""),
        ("examples/a/poetry.lock", ""),
    ];
    assert_eq!(
        proposed(&files),
        "(cd ./'-my web;' && npm ci)\n(cd backend && uv sync --frozen --extra tests)\n\
         my-web-npm: cd ./'-my web;' && npm run build\nbackend-uv: cd backend && uv run --no-sync python -m pytest"
    );
}

#[test]
fn pip_installs_the_project_and_what_its_tests_need() {
    let package = "[project]\nname = 'a'\n[build-system]\n";
    let with_extra = &format!("{package}[project.optional-dependencies]\ntest = ['pytest']\n");
    for (files, expected) in [
        (&[("requirements.txt", "flask\n")][..], "-r requirements.txt pytest"),
        (
            &[("pyproject.toml", package), ("requirements/tests.txt", "pytest")],
            "-r requirements/tests.txt -e .",
        ),
        (&[("pyproject.toml", with_extra)], "-e '.[test]'"),
    ] {
        assert_eq!(
            proposed(files),
            format!("python3 -m venv .venv\n.venv/bin/pip install {expected}")
        );
    }
}

#[test]
fn no_gate_is_proposed_that_only_fails_or_that_runs_nothing() {
    let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    let files = [("package.json", placeholder), ("pyproject.toml", ""), ("uv.lock", "")];
    assert_eq!(parts_of(&files).1, []);
    assert_eq!(proposed(&[("Makefile", "check := 1\ntest: all\n")]), "tests: make test");
}

#[test]
fn setup_has_inputs_unless_a_script_of_the_project_runs_in_it() {
    let inputs = |script: &str| {
        let manifest = format!(r#"{{"scripts": {{"prepare": "{script}"}}}}"#);
        let files = [("package.json", &*manifest), ("yarn.lock", ""), ("patches/a.patch", "")];
        parts_of(&files).0.remove(0).recipe.inputs
    };
    assert_eq!(inputs("husky").unwrap(), ["package.json", "patches", "yarn.lock"]);
    assert_eq!(inputs("tsc"), None);
}

#[test]
fn a_nested_lockfile_does_not_hide_the_project_above_it() {
    let files =
        [("package.json", WITH_TEST), ("site/package.json", "{}"), ("site/package-lock.json", "")];
    assert_eq!(
        proposed(&files),
        "npm install --no-package-lock\n(cd site && npm ci)\ntests: npm run test"
    );
}

#[test]
fn a_gate_leaves_out_the_workspaces_whose_tests_need_a_browser() {
    let top = r#"{"workspaces": ["*"], "scripts": {"test": "npm test --workspaces"}}"#;
    let with = |second| {
        proposed(&[
            ("package.json", top),
            ("a/package.json", WITH_TEST),
            ("b/package.json", second),
        ])
    };
    assert!(with(WITH_TEST).ends_with("tests: npm run test"));
    assert!(
        with(r#"{"scripts": {"test": "cypress run"}}"#).ends_with("tests: (cd a && npm run test)")
    );
}

#[test]
fn without_pytest_each_folder_of_tests_is_run() {
    let with = |more: [&str; 2]| {
        proposed(&[("pyproject.toml", ""), ("uv.lock", ""), (more[0], ""), (more[1], "")])
    };
    let both = with(["a/test_a.py", "b/test_b.py"]);
    assert!(both.contains("-s ./a/") && both.contains("-s ./b/"), "{both}");
    assert!(
        with(["manage.py", "app/tests.py"]).ends_with("uv run --no-sync python manage.py test")
    );
}
