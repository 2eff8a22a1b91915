//! This module gives a person's sandbox the time zone and the locale of their machine.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::Path;

use anyhow::Result;
use ringwall_base::small_file;

use crate::{Launcher, Plan};

const ZONES: &str = "/usr/share/zoneinfo";
const LOCAL_TIME: &str = "/etc/localtime";

/// A zone that has no name is at this path in the sandbox.
const UNNAMED_ZONE: &str = "/ringwall/localtime";

/// A zone's file has a few kilobytes.
const MAX_ZONE_BYTES: u64 = 1 << 20;

const LOCALE_ARCHIVE: &str = "/usr/lib/locale/locale-archive";

impl Launcher {
    pub async fn add_region(&self, plan: &mut Plan) -> Result<()> {
        self.add_time_zone(plan)?;
        self.add_locales(plan).await
    }

    /// The zone's file goes along, since many images have none.
    fn add_time_zone(&self, plan: &mut Plan) -> Result<()> {
        let chosen = env::var("TZ").unwrap_or_else(|_| LOCAL_TIME.to_owned());
        let chosen = chosen.trim_start_matches(':');
        let file = Path::new(ZONES).join(chosen);
        let rules = small_file::read(&file, MAX_ZONE_BYTES).ok();
        let Some(rules) = rules.filter(|rules| rules.starts_with(b"TZif")) else {
            // The variable may hold the rules themselves, as in `CET-1CEST`.
            plan.env.extend((!chosen.starts_with('/')).then(|| ("TZ".into(), chosen.into())));
            return Ok(());
        };
        // Node and Java have their own rules, and need the zone's name.
        let name = [Some(file.clone()), file.read_link().ok()]
            .iter()
            .flatten()
            .find_map(|path| zone_name(path));
        let target = name.as_ref().map_or(UNNAMED_ZONE.into(), |name| format!("{ZONES}/{name}"));
        if name.as_ref().is_some_and(|name| name.ends_with("UTC")) {
            return Ok(());
        }
        plan.env.insert("TZ".to_owned(), name.unwrap_or(format!(":{UNNAMED_ZONE}")));
        self.add_file(plan, &target, &rules)
    }

    /// A variable is passed on only if its locale works in the image. Programs would otherwise
    /// complain, and fall back on ASCII.
    async fn add_locales(&self, plan: &mut Plan) -> Result<()> {
        let variables = env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut variables: BTreeMap<_, _> = variables
            .filter(|(name, value)| (name == "LANG" || name.starts_with("LC_")) && is_locale(value))
            .collect();
        if variables.is_empty() {
            return Ok(());
        }
        let wanted = Vec::from_iter(BTreeSet::from_iter(variables.values().map(String::as_str)));
        // An image may have no shell to ask, and then gets none.
        let answer = self.ask_image(&plan.image, include_str!("locales.sh"), &wanted).await;
        let answer = answer.unwrap_or_default();
        let mut parts = answer.splitn(2, |&byte| byte == b'\n');
        let working = String::from_utf8_lossy(parts.next().unwrap_or_default());
        variables.retain(|_, value| working.split(' ').any(|name| name == value));
        plan.env.extend(variables);
        let archive = parts.next().filter(|archive| !archive.is_empty());
        archive.map_or(Ok(()), |archive| self.add_file(plan, LOCALE_ARCHIVE, archive))
    }
}

fn zone_name(file: &Path) -> Option<String> {
    let (_, name) = file.to_str()?.rsplit_once("zoneinfo/")?;
    (!name.contains('.')).then(|| name.to_owned())
}

/// Says whether `value` names a UTF-8 locale of some language, as `de_DE.UTF-8` does.
fn is_locale(value: &str) -> bool {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "_.@-".contains(character);
    value.starts_with(|first: char| first.is_ascii_lowercase())
        && value.chars().all(is_plain)
        && value.to_lowercase().replace('-', "").contains(".utf8")
}
