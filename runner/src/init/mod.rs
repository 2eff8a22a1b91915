//! This module drafts a project's first policy from what the project and the machine already say.

mod discover;
mod files;
mod import;
mod proposal;
mod toolchain;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use ringwall_base::git::shell_word;
use ringwall_base::text::escape;
use ringwall_base::ui::{self, note};
use ringwall_policy::edit::Editor;
use ringwall_policy::{Entry, HarnessKind};
use ringwall_sandbox::accept::Consent;
use toml_edit::DocumentMut;

use self::discover::{Registries, Registry, UpstreamProxy, UserEnvironment};
use self::files::ProjectFiles;
use self::import::{agentrite, devcontainer};

const TEMPLATE: &str = include_str!("ringwall.toml");

/// This variable holds the upstream proxy's `user:password`.
const PROXY_LOGIN: &str = "PROXY_LOGIN";

/// Returns the text of a new `ringwall.toml`. Everything that goes into it is printed, with where
/// it came from.
pub fn draft(root: &Path, presets: &[String], consent: Consent) -> Result<String> {
    let (files, user) = (&ProjectFiles::list(root), &UserEnvironment::real());
    let mut registries = Registries::find(files, user);
    let may_build = |path: &str| {
        let question = format!("{} would be built outside the sandbox. Use it?", escape(path));
        Ok(consent.yes || ui::confirm(question)? == Some(true))
    };
    let mut document: DocumentMut = TEMPLATE.parse()?;
    // The table keeps its place, and is written only if it gets a key.
    document["sandbox"].as_table_mut().into_iter().for_each(|table| table.set_implicit(true));
    let mut commands = Vec::new();
    for imported in
        [agentrite::read(root)?, devcontainer::read(files, &may_build)?].into_iter().flatten()
    {
        imported.apply(&mut document);
        let rest = if imported.left_behind.is_empty() { "" } else { " Not carried over:" };
        note(format_args!("Imported {}.{rest}", escape(&imported.files.join(" and "))));
        imported.left_behind.iter().for_each(|line| note(format_args!("  {}", escape(line))));
        commands.extend(imported.commands);
    }
    add_presets(&mut document, presets);

    let parts = toolchain::parts(files, &mut registries, proposal::has_own_image(&document));
    proposal::write(&mut document, files, &parts, &commands);
    let mut editor = Editor::open(Some(&document.to_string()))?;
    proposal::show(&document, editor.policy(), &parts);
    for part in parts.iter().filter(|part| !registries.has_one_for(part.ecosystem)) {
        note(format_args!(
            "Nothing here names {}'s registry. To find its hosts: ringwall learn -- sh -c {}",
            part.recipe.manager,
            shell_word(&part.first_download())
        ));
    }
    allow_reading(&mut editor, registries.finish())?;
    if let Some(proxy) = discover::upstream_proxy() {
        offer(&mut editor, &proxy, consent)?;
    }
    Ok(editor.finish()?)
}

fn add_presets(policy: &mut DocumentMut, presets: &[String]) {
    import::extend(&mut policy["network"]["presets"], presets);
    // A preset puts its harness only in Ringwall's own image.
    let harnesses: Vec<_> =
        presets.iter().filter(|name| HarnessKind::named(name).is_some()).collect();
    if proposal::has_own_image(policy) && !harnesses.is_empty() {
        import::extend(&mut policy["sandbox"]["harnesses"], harnesses);
    }
}

fn allow_reading(editor: &mut Editor, registries: BTreeMap<Entry, Registry>) -> Result<()> {
    for (entry, Registry { source, reads, .. }) in registries {
        // A rule for reading would also limit a host that a preset or the import has opened.
        if editor
            .policy()
            .index()
            .covering(&entry.pattern)
            .allowance(entry.port, entry.protocol)
            .is_some()
        {
            continue;
        }
        note(format_args!("Allowing {entry} for reading only, from {}.", escape(&source)));
        crate::apply::warn_of_receiver(&entry);
        let requests = ["GET /**", "HEAD /**"].into_iter().chain(reads.iter().map(String::as_str));
        editor.add_rule(&entry, requests)?;
    }
    Ok(())
}

fn offer(editor: &mut Editor, proxy: &UpstreamProxy, consent: Consent) -> Result<()> {
    let url = &proxy.url;
    if proxy.is_loopback {
        ui::warn(format_args!(
            "HTTPS_PROXY is {url}, which no container can reach; give `upstream_proxy` another address"
        ));
        return Ok(());
    }
    let question = format!("HTTPS_PROXY is {url}. Send the sandbox's connections through it?");
    if !consent.yes && ui::confirm(question)? != Some(true) {
        note(format_args!(
            "To use this machine's proxy, add upstream_proxy = \"{url}\" under [network]."
        ));
        return Ok(());
    }
    editor.set("network.upstream_proxy", url)?;
    if !proxy.except.is_empty() {
        editor.append("network.upstream_except", &proxy.except)?;
    }
    note(format_args!("Connections leave through {url}."));
    if proxy.has_login {
        editor.set("network.upstream_login", PROXY_LOGIN)?;
        note(format_args!("Set {PROXY_LOGIN} to its user:password before you start a sandbox."));
    }
    Ok(())
}
