//! This module has the recipes of npm, pnpm, Yarn and Bun.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Place, Recipe, enter, is_aside};
use crate::init::files::{capture, folder_of, pattern};

/// Where a folder has several lockfiles and no `packageManager`, the first of these counts. A stray
/// `npm install` leaves the last one in any project.
const LOCKS: [(&str, &str); 6] = [
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
    ("npm-shrinkwrap.json", "npm"),
    ("package-lock.json", "npm"),
];

const SETTINGS: [&str; 7] = [
    "package.json",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "pnpm-workspace.yaml",
    "bunfig.toml",
    "patches",
];

/// An installation runs these scripts of the project.
const INSTALL_SCRIPTS: [&str; 4] = ["preinstall", "install", "postinstall", "prepare"];

/// A script that matches this runs those of its workspaces.
const DELEGATION: &str = r"--filter|--recursive|workspace|\s-[rwF]\s|\b(?:turbo|lerna|nx)\s";

/// Without this, pnpm keeps its store in the checkout, since the home is another mount.
const PNPM_STORE: &str = "pnpm config set store-dir ~/.local/share/pnpm/store";

pub(super) fn recipe(place: &mut Place) -> Recipe {
    let read = |path: &str| {
        (folder_of(path).to_owned(), place.manifest(path, |text| serde_json::from_str(text)))
    };
    let mut members: BTreeMap<String, Value> =
        place.below(r"package\.json").filter(|path| !is_aside(path)).map(read).collect();
    let top = &members.remove("").unwrap_or_default();
    members.retain(|_, _| !top["workspaces"].is_null() || place.has("pnpm-workspace.yaml"));
    let named = top["packageManager"].as_str().unwrap_or_default();
    let locks = || LOCKS.into_iter().filter(|(file, _)| place.has(file));
    let manager = LOCKS
        .into_iter()
        .find(|(_, manager)| named.split('@').next() == Some(manager))
        .or_else(|| locks().next())
        .map_or("npm", |(_, manager)| manager);
    let lock = locks().find(|(_, own)| *own == manager).map(|(file, _)| file);
    let version = capture(named, r"^\w+@(\d+\.\d+\.\d+)").unwrap_or_else(|| {
        major_version(manager, &lock.map(|file| place.text(file)).unwrap_or_default()).into()
    });
    let is_modern_yarn = manager == "yarn" && version.split('.').next() != Some("1");

    let mut recipe = Recipe { manager, ..Recipe::default() };
    if manager != "npm" {
        let package = if is_modern_yarn { "@yarnpkg/cli-dist" } else { manager };
        recipe.tools.push(format!("npm install --global --no-audit {package}@{version}"));
        recipe.tools.extend((manager == "pnpm").then(|| PNPM_STORE.into()));
    }
    if let Some(url) = place.default_registry("node") {
        // Yarn has a default registry of its own, and reads none of npm's settings.
        recipe.env.extend(is_modern_yarn.then(|| ("YARN_NPM_REGISTRY_SERVER", url.clone())));
        recipe
            .env
            .extend((manager == "yarn" && !is_modern_yarn).then(|| ("YARN_REGISTRY", url.clone())));
        recipe.env.insert("NPM_CONFIG_REGISTRY", url);
    }
    recipe.install.push(match (manager, lock) {
        ("npm", Some(_)) => "npm ci".into(),
        ("npm", None) => "npm install --no-package-lock".into(),
        (_, None) => format!("{manager} install"),
        _ if is_modern_yarn => "yarn install --immutable".into(),
        _ => format!("{manager} install --frozen-lockfile"),
    });
    if !members.values().chain([top]).any(builds_when_installed) {
        recipe.inputs = place.inputs(&[&SETTINGS[..], lock.as_slice()].concat());
    }
    let in_all = |script| match manager {
        "npm" => Some(format!("npm run {script} --workspaces --if-present")),
        "pnpm" => Some(format!("pnpm --recursive run {script}")),
        "bun" => Some(format!("bun run --filter '*' {script}")),
        // Yarn 1 fails in a workspace that lacks the script.
        _ => is_modern_yarn
            .then(|| format!("yarn workspaces foreach --all --topological run {script}")),
    };
    recipe.test = ["test", "build"].into_iter().find_map(|script| {
        let run = format!("{manager} run {script}");
        let with_script =
            members.iter().filter(|(_, member)| member["scripts"][script].is_string());
        let (fit, unfit): (Vec<_>, Vec<_>) =
            with_script.partition(|(_, member)| can_run(member, script));
        let delegates =
            top["scripts"][script].as_str().is_some_and(|line| pattern(DELEGATION).is_match(line));
        if can_run(top, script) && (unfit.is_empty() || !delegates) {
            return Some(run);
        }
        let each = fit.iter().map(|(folder, _)| format!("({}{run})", enter(folder)));
        let each = each.reduce(|all, next| format!("{all} && {next}"))?;
        Some(in_all(script).filter(|_| unfit.is_empty()).unwrap_or(each))
    });
    recipe
}

/// Gives the version of `manager` that writes lockfiles of this format, and runs on Debian's Node.
fn major_version(manager: &str, lock: &str) -> &'static str {
    let format = capture(lock, r#"(?m)^(?:lockfileVersion:|__metadata:\s+version:) *['"]?(\d+)"#);
    match (manager, format.as_deref()) {
        ("pnpm", Some("5")) => "7",
        ("pnpm", Some("6")) => "8",
        ("pnpm", _) => "10",
        ("yarn", Some("4")) => "2",
        ("yarn", Some("5" | "6")) => "3",
        ("yarn", Some(_)) => "4",
        _ => "1",
    }
}

/// Such a script may read any file, so the result of an installation cannot be reused.
fn builds_when_installed(manifest: &Value) -> bool {
    let is_harmless = pattern(r"^(?:npx )?(?:husky(?: install)?|patch-package|only-allow \w+)$");
    let mut scripts = INSTALL_SCRIPTS.iter().filter_map(|name| manifest["scripts"][name].as_str());
    scripts.any(|script| !is_harmless.is_match(script))
}

/// `npm init` writes a test that only fails, and a browser's tests need more than `init` can give.
fn can_run(manifest: &Value, script: &str) -> bool {
    let unfit = ["no test specified", "playwright", "cypress"];
    manifest["scripts"][script]
        .as_str()
        .is_some_and(|line| !unfit.iter().any(|sign| line.contains(sign)))
}
