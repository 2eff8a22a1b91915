//! This module writes a project's setup, gates and tools into its first policy.

use std::fmt::Display;

use ringwall_base::ui::note;
use ringwall_policy::Policy;
use toml_edit::{DocumentMut, table, value};

use super::files::ProjectFiles;
use super::import::extend;
use super::toolchain::{self, Part};

/// `commands` are those of a dev container, each with its setting's name.
pub(super) fn write(
    policy: &mut DocumentMut,
    files: &ProjectFiles,
    parts: &[Part],
    commands: &[(&str, String)],
) {
    let has_own_image = has_own_image(policy);
    let sandbox = &mut policy["sandbox"];
    let recipes = || parts.iter().map(|part| &part.recipe);
    if !has_own_image {
        extend(&mut sandbox["packages"], recipes().flat_map(|recipe| recipe.packages));
    }
    let lines = setup(parts, commands);
    if !lines.is_empty() {
        let end = if lines.len() > 1 { "\n" } else { "" };
        sandbox["setup"] = value(lines.join("\n") + end);
        let inputs = inputs(files, parts, commands).filter(|inputs| !inputs.is_empty());
        inputs.into_iter().for_each(|inputs| extend(&mut sandbox["setup_inputs"], inputs));
    }
    for (name, text) in recipes().flat_map(|recipe| &recipe.env) {
        sandbox["env"].or_insert(table())[name].or_insert(value(text));
    }
    for (name, run) in toolchain::gates(files, parts) {
        policy["gates"][&name] = value(run);
    }
}

pub(super) fn has_own_image(policy: &DocumentMut) -> bool {
    ["image", "dockerfile"].iter().any(|key| policy["sandbox"].get(key).is_some())
}

/// Shows all that the project's files have put into the policy, since an agent may have written them.
pub(super) fn show(document: &DocumentMut, policy: &Policy, parts: &[Part]) {
    for Part { sign, recipe, .. } in parts {
        note(format_args!("Found {}, from {sign}.", recipe.manager));
    }
    let show = |what: &str, text: &dyn Display| {
        text.to_string().trim().lines().for_each(|line| note(format_args!("  {what}: {line}")));
    };
    policy.network.presets.iter().for_each(|name| show("preset", name));
    for rule in policy.network.allow.iter().filter(|rule| rule.preset.is_none()) {
        show("allow", &rule.entry);
        crate::apply::warn_of_receiver(&rule.entry);
    }
    policy
        .services
        .iter()
        .for_each(|service| show("service", &format_args!("{}:{}", service.name, service.port)));
    for key in ["image", "dockerfile", "packages", "publish", "setup"] {
        let Some(setting) = document["sandbox"].get(key) else { continue };
        show(key, &setting.as_str().map_or(setting.to_string(), str::to_owned));
    }
    policy.sandbox.env.iter().for_each(|(name, text)| show("env", &format_args!("{name}={text}")));
    policy.work.gates.iter().for_each(|gate| show(&format!("gate {}", gate.name), &gate.run));
    if policy.work.gates.is_empty() && !parts.is_empty() {
        note("Found no tests. Add a line under [gates] for them.");
    }
}

fn setup(parts: &[Part], commands: &[(&str, String)]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut last_tools = None;
    for part in parts {
        // Parts may need different versions of a tool, so each installs its own just before it is used.
        if last_tools.replace(&part.recipe.tools) != Some(&part.recipe.tools) {
            lines.extend(part.recipe.tools.iter().cloned());
        }
        lines.extend(part.install());
    }
    // Such commands often want root or a forge. Once the project is installed, the agent can do without.
    let may_fail = !lines.is_empty();
    lines.extend(commands.iter().map(|(key, line)| match may_fail {
        true => format!("{line} || echo '{key} failed' >&2"),
        false => line.clone(),
    }));
    lines
}

/// A dev container runs its commands only once, so the files that they name are inputs enough.
fn inputs(
    files: &ProjectFiles,
    parts: &[Part],
    commands: &[(&str, String)],
) -> Option<Vec<String>> {
    let of_parts: Vec<_> =
        parts.iter().map(|part| part.recipe.inputs.clone()).collect::<Option<_>>()?;
    let is_in_path = |letter: char| letter.is_ascii_alphanumeric() || "./_-".contains(letter);
    let words = commands.iter().flat_map(|(_, line)| line.split(move |letter| !is_in_path(letter)));
    let named = words.map(|word| word.trim_start_matches("./")).filter(|word| files.has(word));
    Some(of_parts.concat().into_iter().chain(named.map(str::to_owned)).collect())
}
