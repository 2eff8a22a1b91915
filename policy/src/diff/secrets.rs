//! This module compares the `[secret.NAME]` tables.

use std::collections::BTreeMap;

use ringwall_rules::Effect::{Narrows, Widens};

use super::changes::Changes;
use crate::tables::secret::{Secret, Source};

impl Changes {
    /// Compares the secrets of `user`, which is "the agent" or "setup".
    pub(super) fn secrets(
        &mut self,
        user: &str,
        old: &BTreeMap<String, Secret>,
        new: &BTreeMap<String, Secret>,
    ) {
        for (name, Secret { hosts, source, header }) in new {
            let was = old.get(name);
            let all_hosts = (was.map_or(&[][..], |was| &was.hosts), &hosts[..]);
            self.grants("secret.hosts", all_hosts, |host| {
                format!("lets {user} use the secret {name} at {host}")
            });
            if was.is_none_or(|was| was.source != *source) {
                let (key, from) = match source {
                    Source::Environment => ("secret", "the runner's variable".to_owned()),
                    Source::File(path) => ("secret.file", format!("the file {path:?}")),
                    Source::Command(arguments) => {
                        ("secret.command", format!("{arguments:?}, run outside the sandbox"))
                    }
                };
                self.note(Widens, key, format!("reads the secret {name} from {from}"));
            }
            let headers = (was.and_then(|was| was.header.as_ref()), header.as_ref());
            self.any_change("secret.header", &format!("the header of {name}"), headers);
        }
        for name in old.keys().filter(|name| !new.contains_key(*name)) {
            self.note(Narrows, "secret", format!("no longer uses the secret {name}"));
        }
    }
}
