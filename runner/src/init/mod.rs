//! This module drafts a project's first policy from what the project and the machine already say.

mod discover;
mod import;

use std::path::Path;

use anyhow::Result;
use ringwall_base::text::escape;
use ringwall_base::ui::{self, note};
use ringwall_policy::edit::Editor;
use ringwall_sandbox::accept::Consent;
use toml_edit::DocumentMut;

use self::discover::{Registry, UpstreamProxy};

const TEMPLATE: &str = include_str!("ringwall.toml");

/// This variable holds the upstream proxy's `user:password`.
const PROXY_LOGIN: &str = "PROXY_LOGIN";

/// Returns the text of a new `ringwall.toml`. Everything that goes into it is printed, with where
/// it came from.
pub fn draft(root: &Path, presets: &[String], consent: Consent) -> Result<String> {
    let mut document: DocumentMut = TEMPLATE.parse()?;
    if let Some(imported) = import::agentrite(root)? {
        imported.apply(&mut document);
        note(format_args!("Imported {}. Not carried over:", imported.files.join(" and ")));
        imported.left_behind.iter().for_each(|line| note(format_args!("  {line}")));
    }
    let mut editor = Editor::open(Some(&document.to_string()))?;
    let known = editor.policy().network.presets.clone();
    editor.append("network.presets", presets.iter().filter(|name| !known.contains(name)))?;

    let registries = discover::registries(root);
    let mut editor = Editor::open(Some(&editor.finish()?))?;
    for Registry { entry, source, reads } in registries.found {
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
    for install in &registries.installs {
        note(format_args!("To find any other package hosts: ringwall learn -- {install}"));
    }
    if let Some(proxy) = discover::upstream_proxy() {
        offer(&mut editor, &proxy, consent)?;
    }
    Ok(editor.finish()?)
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
