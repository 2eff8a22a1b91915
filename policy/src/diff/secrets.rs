//! This module compares the `[secret.NAME]` tables.

use std::collections::BTreeMap;

use humantime::format_duration;
use ringwall_rules::Effect::{Narrows, Widens};
use ringwall_rules::RequestRule;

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
        for (name, secret) in new {
            let Secret { hosts, source, .. } = secret;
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
            self.secret_settings(name, was.unwrap_or(&Secret::default()), secret);
        }
        for name in old.keys().filter(|name| !new.contains_key(*name)) {
            self.note(Narrows, "secret", format!("no longer uses the secret {name}"));
        }
    }

    /// Compares the keys that say where in a request the secret `name` goes, and how it is renewed.
    fn secret_settings(&mut self, name: &str, old: &Secret, new: &Secret) {
        let Secret {
            hosts: _,
            source: _,
            refresh,
            placeholder,
            header,
            template,
            user,
            query,
            form,
            path,
            plain_query,
            token_requests,
            aws_services,
            aws_regions,
        } = new;
        let of = |what| format!("the {what} of {name}");
        let times =
            [old.refresh, *refresh].map(|time| time.map(|time| format_duration(time).to_string()));
        self.any_change("secret.refresh", &of("time between refreshes"), times.into());
        for (key, what, old, new) in [
            ("secret.placeholder", "placeholder", &old.placeholder, placeholder),
            ("secret.header", "header", &old.header, header),
            ("secret.user", "user", &old.user, user),
        ] {
            self.any_change(key, &of(what), (old.as_ref(), new.as_ref()));
        }
        let templates = (old.template.as_ref(), template.as_ref());
        self.any_change("secret.template", &of("template"), templates);
        for (key, what, old, new) in [
            ("secret.query", "query parameter", &old.query, query),
            ("secret.form", "form field", &old.form, form),
        ] {
            self.grants(key, (&places(old), &places(new)), |(field, request)| {
                format!("puts {name} into the {what} {field:?} of {request}")
            });
        }
        self.grants("secret.path", (&old.path, path), |place| {
            format!("puts {name} into the path of {place}")
        });
        self.grants("secret.plain_query", (&old.plain_query, plain_query), |field| {
            format!("lets any value through in the query parameter {field:?}, at {}", of("hosts"))
        });
        self.grants("secret.token_requests", (&old.token_requests, token_requests), |request| {
            format!("accepts the tokens that {request} returns for {name}")
        });
        self.grants("secret.aws_services", (&old.aws_services, aws_services), |service| {
            format!("signs with {name} for the AWS service {service}")
        });
        self.grants("secret.aws_regions", (&old.aws_regions, aws_regions), |region| {
            format!("signs with {name} in the AWS region {region}")
        });
    }
}

/// Pairs each field with each of its requests.
fn places(fields: &BTreeMap<String, Vec<RequestRule>>) -> Vec<(&String, &RequestRule)> {
    let pairs = fields.iter().map(|(field, requests)| requests.iter().map(move |one| (field, one)));
    pairs.flatten().collect()
}
