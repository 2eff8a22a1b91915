//! This module has the recipes of uv, Poetry, Pipenv and pip. Each installs into `.venv`.

use std::collections::BTreeSet;

use ringwall_base::git::shell_word;
use serde_json::Value;

use super::{MAX_PARTS, Place, Recipe};
use crate::init::discover::fit_to_commit;
use crate::init::files::{capture, folder_of, pattern};

const MAKE_VENV: &str = "python3 -m venv .venv";

const INPUTS: [&str; 13] = [
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements*.txt",
    "*-requirements.txt",
    "requirements",
    "uv.lock",
    "uv.toml",
    "poetry.lock",
    "poetry.toml",
    "Pipfile",
    "Pipfile.lock",
    ".python-version",
];

/// The first of these files that names pytest is installed beside `requirements.txt`.
const TEST_REQUIREMENTS: [&str; 2] = [
    r"requirements[/_-]test(?:s|ing)?\.txt|tests?[/_-]requirements\.txt",
    r"requirements[/_-](?:dev|development|local)\.txt|dev[_-]requirements\.txt",
];

pub(super) fn recipe(place: &mut Place) -> Recipe {
    let project = place.manifest("pyproject.toml", toml_edit::de::from_str);
    let mut recipe = Recipe { inputs: place.inputs(&INPUTS), ..Recipe::default() };
    let prefix = if place.has("uv.lock") {
        with_uv(place, &project, &mut recipe)
    } else if place.has("poetry.lock") || project["tool"]["poetry"].is_object() {
        with_poetry(place, &project, &mut recipe)
    } else if place.has("Pipfile") {
        with_pipenv(place, &mut recipe)
    } else {
        with_pip(place, &project, &mut recipe)
    };
    let declares = ["pyproject.toml", "uv.lock", "poetry.lock", "Pipfile"];
    let has_pytest =
        recipe.manager == "pip" || declares.iter().any(|file| names_pytest(&place.text(file)));
    recipe.test = test_command(place, has_pytest).map(|command| format!("{prefix} {command}"));
    recipe
}

fn test_command(place: &Place, has_pytest: bool) -> Option<String> {
    let declares_django = |file| place.text(file).to_lowercase().contains("pytest-django");
    let lists = ["pyproject.toml", "Pipfile", "requirements.txt", "requirements-dev.txt"];
    if place.has("manage.py") && !lists.into_iter().any(declares_django) {
        return Some("python manage.py test".into());
    }
    let mut folders = Vec::new();
    for folder in place.below(r"test_\w*\.py|\w*_test\.py").map(folder_of) {
        // Discovery enters a folder only if it is a package.
        let is_package = place.has(&format!("{folder}__init__.py"));
        let is_found = |above: &&str| *above == folder || is_package && folder.starts_with(above);
        if folders.len() < MAX_PARTS && !folders.iter().any(is_found) {
            folders.push(folder);
        }
    }
    let discover = |folder| {
        format!(
            "python -m unittest discover -s {} -p '*test*.py'",
            shell_word(&format!("./{folder}"))
        )
    };
    match &folders[..] {
        [] => None,
        _ if has_pytest => Some("python -m pytest".into()),
        [one] => Some(discover(one)),
        all => Some(format!(
            "sh -ec {}",
            shell_word(&Vec::from_iter(all.iter().map(discover)).join("; "))
        )),
    }
}

fn with_uv(place: &mut Place, project: &Value, recipe: &mut Recipe) -> &'static str {
    recipe.manager = "uv";
    if place.has_own_image {
        install_tool(place, recipe, "uv");
    } else if place.has(".python-version") {
        // Otherwise uv downloads that version from a forge, which the policy does not open.
        recipe.env.insert("UV_PYTHON", "python3".into());
    }
    // The lockfile leaves out what builds the project, and uv looks for that in its default index.
    let chooses_index =
        ["index", "index-url"].iter().any(|key| !project["tool"]["uv"][key].is_null());
    if !chooses_index && !place.has("uv.toml") {
        let locked = capture(&place.text("uv.lock"), r#"\bregistry = "(https?://[^"]+)""#);
        let index = match locked {
            Some(url) => fit_to_commit(&url, "uv.lock"),
            None => place.default_registry("python"),
        };
        recipe.env.extend(index.map(|url| ("UV_DEFAULT_INDEX", url)));
    }
    let is_workspace = !project["tool"]["uv"]["workspace"].is_null();
    let all = if is_workspace { " --all-packages" } else { "" };
    let group = with_pytest(&project["dependency-groups"]).map(|name| format!(" --group {name}"));
    let extra =
        || Some(format!(" --extra {}", with_pytest(&project["project"]["optional-dependencies"])?));
    recipe
        .install
        .push(format!("uv sync --frozen{all}{}", group.or_else(extra).unwrap_or_default()));
    "uv run --no-sync"
}

fn with_poetry(place: &mut Place, project: &Value, recipe: &mut Recipe) -> &'static str {
    recipe.manager = "poetry";
    install_tool(place, recipe, "poetry");
    let groups = [&project["tool"]["poetry"]["group"], &project["dependency-groups"]];
    let group = groups.into_iter().find_map(with_pytest).map(|name| format!(" --with {name}"));
    let extras =
        [&project["tool"]["poetry"]["extras"], &project["project"]["optional-dependencies"]];
    let extra = || extras.into_iter().find_map(with_pytest).map(|name| format!(" --extras {name}"));
    let install = format!("poetry install{}", group.or_else(extra).unwrap_or_default());
    recipe.install = vec![MAKE_VENV.into(), install];
    "poetry run"
}

fn with_pipenv(place: &mut Place, recipe: &mut Recipe) -> &'static str {
    recipe.manager = "pipenv";
    install_tool(place, recipe, "pipenv");
    let verb = if place.has("Pipfile.lock") { "sync" } else { "install" };
    recipe.install = vec![MAKE_VENV.into(), format!("pipenv {verb} --dev")];
    "pipenv run"
}

fn with_pip(place: &mut Place, project: &Value, recipe: &mut Recipe) -> &'static str {
    recipe.manager = "pip";
    use_index(place, recipe);
    let for_tests = TEST_REQUIREMENTS.iter().find_map(|name| {
        let is_own = pattern(&format!("^(?:{name})$"));
        place.below(name).find(|file| is_own.is_match(file) && names_pytest(&place.text(file)))
    });
    let files =
        place.has("requirements.txt").then_some("requirements.txt").into_iter().chain(for_tests);
    let mut wanted: Vec<_> = files.flat_map(|file| ["-r".to_owned(), file.to_owned()]).collect();
    let extra =
        with_pytest(&project["project"]["optional-dependencies"]).filter(|_| for_tests.is_none());
    if place.has("setup.py")
        || project["project"].is_object()
            && (wanted.is_empty() || project["build-system"].is_object())
    {
        wanted.extend(["-e".to_owned(), extra.map_or(".".into(), |name| format!(".[{name}]"))]);
    } else if let Some(name) = extra {
        wanted.extend(members(&project["project"]["optional-dependencies"], name));
    }
    if for_tests.is_none() && extra.is_none() && !names_pytest(&place.text("requirements.txt")) {
        let groups = &project["dependency-groups"];
        wanted.extend(
            with_pytest(groups).map_or(vec!["pytest".into()], |name| members(groups, name)),
        );
    }
    let words: Vec<_> = wanted.iter().map(|word| shell_word(word)).collect();
    recipe.install = vec![MAKE_VENV.into(), format!(".venv/bin/pip install {}", words.join(" "))];
    ". .venv/bin/activate &&"
}

fn install_tool(place: &mut Place, recipe: &mut Recipe, name: &str) {
    use_index(place, recipe);
    recipe.tools.push(format!(
        "command -v {name} > /dev/null || python3 -m pip install --user --quiet {name}"
    ));
}

fn use_index(place: &mut Place, recipe: &mut Recipe) {
    recipe.env.extend(place.default_registry("python").map(|url| ("PIP_INDEX_URL", url)));
}

fn names_pytest(text: &str) -> bool {
    text.contains("pytest")
}

/// Names the group of dependencies that has pytest. One that is for tests alone comes first.
fn with_pytest(groups: &Value) -> Option<&str> {
    let is_plain = pattern(r"^\w[\w.-]*$");
    let groups = groups.as_object()?.iter();
    let names =
        groups.filter(|(name, group)| is_plain.is_match(name) && names_pytest(&group.to_string()));
    names.map(|(name, _)| name.as_str()).min_by_key(|name| !name.starts_with("test"))
}

/// Lists the requirements of one group, and of those that it includes.
fn members(groups: &Value, name: &str) -> Vec<String> {
    let (mut found, mut open, mut seen) = (Vec::new(), vec![name], BTreeSet::from([name]));
    while let Some(name) = open.pop() {
        for member in groups[name].as_array().into_iter().flatten() {
            found.extend(member.as_str().map(str::to_owned));
            open.extend(member["include-group"].as_str().filter(|name| seen.insert(name)));
        }
    }
    found
}
