//! This module writes the files through which a person can ask any harness for a role by name.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use ringwall_base::state::read_if_present;
use ringwall_policy::{GATES_ROLE, HarnessKind, Policy, STEPS};
use serde_json::json;

use super::{FOLDER, RolePrompt, built_in, path};

const PROCESS_FILE: &str = ".ringwall/process.md";

/// People ask for these roles by hand, whichever stages the pipeline has.
const USUAL: [&str; 6] =
    ["specifier", "planner", "implementer", "tester", "security-reviewer", "reviewer"];

/// Writes the files that are missing under `root`, updates the copies of the built-in roles, and
/// returns the paths that it wrote. The user's own files are never replaced.
pub fn write_wrappers(root: &Path, policy: &Policy) -> Result<Vec<String>> {
    let mut written = Vec::new();
    let mut write = |path: String, text: &str, is_ours: bool| -> Result<()> {
        let file = root.join(&path);
        if file.ancestors().take_while(|above| *above != root).any(Path::is_symlink) {
            // Users often make such a link to share one folder among harnesses, so it is left
            // alone.
            return Ok(());
        }
        if read_if_present(&file)?.is_none_or(|old| is_ours && old != text) {
            let made = fs::create_dir_all(file.parent().unwrap_or(root));
            made.and_then(|()| fs::write(&file, text))
                .with_context(|| format!("cannot write {path}"))?;
            written.push(path);
        }
        Ok(())
    };
    write(PROCESS_FILE.to_owned(), include_str!("templates/process.md"), false)?;
    for name in roles(policy) {
        let role = RolePrompt::load(name, &policy.work, |path| read_if_present(&root.join(path)))?;
        let copy = built_in(name).map(|text| (format!("{FOLDER}/built-in/{name}.md"), text));
        let values = minijinja::context! {
            name,
            path => path(name, &policy.work),
            built_in => copy.as_ref().map(|(path, _)| path.as_str()),
        };
        let template = include_str!("templates/wrapper.txt.jinja");
        let instructions = minijinja::Environment::new().render_str(template, values)?;
        if let Some((path, text)) = copy {
            write(path, text, true)?;
        }
        for harness in harnesses(policy) {
            let (path, text) = wrapper(harness, name, &role, &instructions);
            write(path, &text, false)?;
        }
    }
    Ok(written)
}

fn roles(policy: &Policy) -> BTreeSet<&str> {
    let steps = policy.work.pipeline.steps.iter().map(|step| {
        STEPS.iter().find(|(own, _)| own == step).map_or(step.as_str(), |&(_, role)| role)
    });
    // A role that is a skill needs no wrapper, because a harness finds skills by itself.
    let is_skill = |role| policy.work.roles.get(role).is_some_and(|role| role.skill.is_some());
    steps.chain(USUAL).filter(|&role| role != GATES_ROLE && !is_skill(role)).collect()
}

/// Returns the harnesses that the policy names anywhere, or all of them if it names none.
fn harnesses(policy: &Policy) -> Vec<HarnessKind> {
    let work = &policy.work;
    let names = (policy.network.presets.iter())
        .chain(policy.sandbox.harnesses.iter().flat_map(|all| all.keys()))
        .chain(work.roles.values().filter_map(|role| role.harness.as_ref()))
        .chain(&work.pipeline.harness);
    let bases = work.harnesses.values().filter_map(|harness| harness.base);
    let used: Vec<_> = names.filter_map(|name| HarnessKind::named(name)).chain(bases).collect();
    let all = HarnessKind::ALL.into_iter().map(|(_, kind)| kind);
    all.filter(|kind| used.is_empty() || used.contains(kind)).collect()
}

/// Returns the path and the text of a role's file for one harness. Values are written as JSON
/// strings, which are also valid in YAML and in TOML.
fn wrapper(
    harness: HarnessKind,
    name: &str,
    role: &RolePrompt,
    instructions: &str,
) -> (String, String) {
    let about = json!(if role.description.is_empty() { name } else { &role.description });
    let path = format!(".{}/agents/{name}", harness.name());
    let head = match harness {
        HarnessKind::Claude | HarnessKind::Gemini => format!("name: {}", json!(name)),
        HarnessKind::OpenCode => "mode: all".to_owned(),
        HarnessKind::Codex => {
            let name = json!(name);
            let instructions = json!(instructions);
            let text = format!(
                "name = {name}\ndescription = {about}\ndeveloper_instructions = {instructions}\n"
            );
            return (path + ".toml", text);
        }
    };
    (path + ".md", format!("---\n{head}\ndescription: {about}\n---\n{instructions}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrappers_are_written_for_the_projects_harnesses_and_replace_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let read = |path| fs::read_to_string(root.join(path)).unwrap();
        let policy = Policy::parse("version = 1\nnetwork.presets = ['claude', 'codex']").unwrap();
        write_wrappers(root, &policy).unwrap();
        assert!(
            read(".claude/agents/planner.md").contains("`.ringwall/roles/built-in/planner.md`")
        );
        let codex: toml_edit::DocumentMut = read(".codex/agents/reviewer.toml").parse().unwrap();
        assert!(codex["developer_instructions"].as_str().unwrap().contains(PROCESS_FILE));
        assert!(!root.join(".opencode").exists());

        let stale = ".ringwall/roles/built-in/tester.md";
        for path in [".claude/agents/planner.md", stale] {
            fs::write(root.join(path), "edited").unwrap();
        }
        assert_eq!(write_wrappers(root, &policy).unwrap(), [stale]);
        assert_eq!(read(".claude/agents/planner.md"), "edited");
    }
}
