//! This module compares `[models]`.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use ringwall_rules::Effect::{Narrows, Widens};

use super::changes::{Changes, list};
use crate::tables::models::{Models, Price, Web};
use crate::tables::role::Role;
use crate::work::Work;

impl Changes {
    pub(super) fn models(&mut self, old: Option<&Models>, new: Option<&Models>) {
        match (old, new) {
            (Some(old), Some(new)) => self.models_keys(old, new),
            (None, Some(new)) => {
                let text = format!(
                    "lets only inference through to a model's API, and {}",
                    describe_web(new.web)
                );
                self.note(Narrows, "models", text);
            }
            (Some(_), None) => self.note(
                Widens,
                "models",
                "lets any request through to a model's API, whose provider can then fetch from \
                 any host, with no limit on cost",
            ),
            (None, None) => {}
        }
    }

    fn models_keys(&mut self, old: &Models, new: &Models) {
        let Models { web, allow, budget, tokens, hosts, prices, pass, requests } = new;
        if *web != old.web {
            self.note(
                if *web > old.web { Widens } else { Narrows },
                "models.web",
                describe_web(*web),
            );
        }
        self.allowed_models(old, new, allow.as_ref().map_or("any".to_owned(), list));
        let [was, now] = [old.budget, *budget].map(|dollars| Most::of(dollars, "$"));
        self.limit("models.budget", "the budget for models", (was, now));
        let [was, now] = [old.tokens, *tokens].map(|tokens| Most::of(tokens, ""));
        self.limit("models.tokens", "the limit on tokens", (was, now));
        let [was, now] = [&old.hosts, hosts].map(|hosts| Vec::from_iter(hosts.keys()));
        let reads = |host: &&String| format!("lets only inference through to {host}");
        self.members("models.hosts", (&was, &now), reads, (Narrows, Widens));
        // A lower price lets more be spent, and the price that a new one replaces is not known here.
        for model in old.prices.keys().chain(prices.keys()).collect::<BTreeSet<_>>() {
            let [was, now] =
                [&old.prices, prices].map(|prices| prices.get(model).map(describe_price));
            self.any_change("models.prices", &format!("the price of {model}"), (was, now));
        }
        self.grants("models.pass", (&old.pass, pass), |name| {
            format!("passes {name:?} to a model's API unread, whatever it makes the provider do")
        });
        self.grants("models.requests", (&old.requests, requests), |rule| {
            format!("passes \"{rule}\" to a model's API, unread and unmeasured")
        });
    }

    /// With `[models]` a step has only its own harness's provider. This notes what can give it another.
    pub(super) fn providers_of_steps(&mut self, old: &Work, new: &Work) {
        fn is_first<T>(old: &Option<Vec<T>>, new: &Option<Vec<T>>) -> bool {
            old.is_none() && new.as_ref().is_some_and(|list| !list.is_empty())
        }
        // OpenCode's name for a model starts with its provider's.
        let moves = |models: [&Option<String>; 2]| {
            let [was, now] = models.map(|model| Some(model.as_ref()?.split_once('/')?.0));
            was != now
        };
        let plain = Role::default();
        for name in old.roles.keys().chain(new.roles.keys()).collect::<BTreeSet<_>>() {
            let [was, now] = [old, new].map(|work| work.roles.get(name).unwrap_or(&plain));
            for (key, can_give) in [
                ("role.allow", is_first(&was.allow, &now.allow)),
                ("role.secrets", is_first(&was.secrets, &now.secrets)),
                ("role.services", is_first(&was.services, &now.services)),
                ("role.model", moves([&was.model, &now.model])),
            ] {
                if can_give {
                    self.note(
                        Widens,
                        key,
                        format!(
                            "may give the role {name} another model's provider, by `{}`",
                            &key["role.".len()..]
                        ),
                    );
                }
            }
        }
        if moves([&old.pipeline.model, &new.pipeline.model]) {
            self.note(Widens, "pipeline.model", "may give the steps another model's provider");
        }
    }

    fn allowed_models(&mut self, old: &Models, new: &Models, names: String) {
        let is_within = |narrow: &Models, wide: &Models| match (&narrow.allow, &wide.allow) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(narrow), Some(wide)) => {
                narrow.iter().all(|own| wide.iter().any(|other| other.covers(own)))
            }
        };
        let effect = match (is_within(new, old), is_within(old, new)) {
            (true, true) => return,
            (true, false) => Narrows,
            (false, _) => Widens,
        };
        self.note(effect, "models.allow", format!("may call these models: {names}"));
    }
}

fn describe_web(web: Web) -> &'static str {
    match web {
        Web::None => "lets its provider do nothing on the web",
        Web::Search => "lets its provider search the web, but fetch only from allowed hosts",
        Web::Any => "lets its provider fetch from any host, and so send data anywhere",
    }
}

fn describe_price(Price { input, output, cached, cache_write }: &Price) -> String {
    let rates = [("input", Some(input)), ("output", Some(output))]
        .into_iter()
        .chain([("cached", cached.as_ref()), ("cache_write", cache_write.as_ref())]);
    list(rates.filter_map(|(key, rate)| Some(format!("{key} ${}", rate?))))
}

/// This is an amount with its sign, or no limit, which is more than any amount.
#[derive(PartialEq, PartialOrd)]
enum Most<T> {
    Amount(T, &'static str),
    Unlimited,
}

impl<T> Most<T> {
    fn of(limit: Option<T>, sign: &'static str) -> Self {
        limit.map_or(Self::Unlimited, |amount| Self::Amount(amount, sign))
    }
}

impl<T: Display> Display for Most<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Amount(amount, sign) => write!(f, "{sign}{amount}"),
            Self::Unlimited => f.write_str("no limit"),
        }
    }
}
