//! The portal is one page about all of a user's runs, rendered from the event log and the audit
//! logs.
//!
//! The server renders the whole page. The page's script asks for it again each second and patches
//! in what changed, so the live page and the exported file come from the same templates.

mod actions;
mod caches;
mod card;
mod detail;
mod filters;
mod guard;
mod log;
mod overview;
mod scan;
mod server;
mod timeline;
mod trends;

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use ringwall_work::store::{RunId, Store};
use serde::{Deserialize, Serialize};

use self::caches::RunCaches;
use self::detail::RunDetail;
use self::overview::{Overview, RunHistory};
use self::scan::{InboxScan, InboxScanner};
pub use self::server::PortalServer;
use self::trends::Trends;
use crate::page::Templates;

const TEMPLATES: [(&str, &str); 6] = [
    ("portal.html", include_str!("templates/portal.html")),
    ("pieces.html", include_str!("templates/pieces.html")),
    ("needs.html", include_str!("templates/needs.html")),
    ("overview.html", include_str!("templates/overview.html")),
    ("trends.html", include_str!("templates/trends.html")),
    ("run.html", include_str!("templates/run.html")),
];
const STYLE: &str = include_str!("portal.css");
const SCRIPT: &str = include_str!("portal.js");

struct Portal {
    store: Store,
    templates: Templates,
    trends: Trends,
    caches: RunCaches,
}

/// The query says what a request asks to see. With no field set, it asks for the overview.
#[derive(Deserialize)]
struct ViewQuery {
    run: Option<RunId>,
    /// The page has already shown the run's events up to this one.
    after: Option<i64>,
    /// The page asks for the runs that are older than this one.
    before: Option<RunId>,
}

#[derive(Default, Serialize)]
struct Page<'a> {
    /// The page was exported at this time. A live page has no such time.
    exported: Option<Timestamp>,
    overview: Option<Overview<'a>>,
    history: Option<RunHistory>,
    details: Vec<RunDetail>,
    problem: Option<String>,
    locked: bool,
}

/// Renders the overview and every run that it names, as one file with no script.
pub async fn export() -> Result<String> {
    let portal = Portal::new(None)?;
    let scan = InboxScanner::default().scan().await;
    let overview = Overview::load(&portal.store, &portal.trends, &scan)?;
    let runs: BTreeSet<_> = overview.runs().collect();
    let warn = |error: &anyhow::Error| ringwall_base::ui::warn(format_args!("{error:#}"));
    let details = runs
        .into_iter()
        .flat_map(|run| RunDetail::load(&portal.store, &portal.caches, run, None).inspect_err(warn))
        .collect();
    let exported = Some(Timestamp::now());
    portal.render(&Page { exported, overview: Some(overview), details, ..Page::default() })
}

impl Portal {
    fn new(script: Option<&'static str>) -> Result<Portal> {
        let mut templates = Templates::with_assets(&TEMPLATES, STYLE, script)?;
        filters::add_to(templates.environment(), script.is_some());
        let trends = Trends::default();
        let caches = RunCaches::default();
        Ok(Portal { store: Store::open()?, templates, trends, caches })
    }

    fn show(&self, view: &ViewQuery, scan: &InboxScan) -> Result<String> {
        let mut page = Page::default();
        match (view.run, view.before) {
            (Some(run), _) => page
                .details
                .push(RunDetail::load(&self.store, &self.caches, run, view.after)?.with_held(scan)),
            (_, Some(_)) => page.history = Some(RunHistory::load(&self.store, view.before)?),
            _ => page.overview = Some(Overview::load(&self.store, &self.trends, scan)?),
        }
        self.render(&page)
    }

    fn render(&self, page: &Page) -> Result<String> {
        self.templates.render("portal.html", page)
    }
}
