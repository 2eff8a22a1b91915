//! This module reads a user's own file, which has defaults for harnesses and models, the
//! engine, `[history]` and `[home]`.

use crate::error::Error;
use crate::file;
use crate::keys::{Declared, Keys};
use crate::reader::{Table, Value};
use crate::tables::history::History;
use crate::tables::home::Home;
use crate::tables::kubernetes::{EngineKind, Kubernetes};
use crate::tables::pipeline::PipelineKeys;
use crate::tables::role::RoleKeys;
use crate::tables::root::{RootKeys, UserOnlyKeys};
use crate::work::Work;

/// A user's defaults choose harnesses, models, the engine, what is kept, and which of their own
/// files a sandbox gets. They can allow no host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Defaults {
    pub work: Work,
    pub history: History,
    pub home: Home,
    pub engine: EngineKind,
    pub kubernetes: Kubernetes,
}

impl Defaults {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let file = file::open(text)?;
        let root =
            file.root().table(RootKeys::PATH, &[RootKeys::NAMES, UserOnlyKeys::NAMES].concat())?;
        let mut declared = Declared::default();
        refuse_project_keys(root, &declared)?;
        let work = Work::read(root, &mut declared)?;
        let keys = UserOnlyKeys::new(root, &declared);
        Ok(Self {
            work,
            history: keys.history().read()?,
            home: keys.home().read()?,
            engine: keys.engine().read()?,
            kubernetes: keys.kubernetes().read()?,
        })
    }
}

/// A key is a project's setting unless it is named here, so a new key is refused in a user's file.
fn refuse_project_keys(root: Table, declared: &Declared) -> Result<(), Error> {
    let root = RootKeys::new(root, declared);
    let allowed =
        [root.version().name, root.harness().name, root.role().name, root.pipeline().name];
    allow_only(root.table, RootKeys::NAMES, &allowed)?;
    for table in root.role().written().map(Value::pairs).transpose()?.into_iter().flatten() {
        let role = RoleKeys::open(table, declared)?;
        let allowed =
            [role.harness().name, role.model().name, role.tools().name, role.deny_tools().name];
        allow_only(role.table, RoleKeys::NAMES, &allowed)?;
    }
    if let Some(table) = root.pipeline().written() {
        let pipeline = PipelineKeys::open(table, declared)?;
        let allowed = [pipeline.harness().name, pipeline.model().name, pipeline.notify().name];
        allow_only(pipeline.table, PipelineKeys::NAMES, &allowed)?;
    }
    Ok(())
}

fn allow_only(table: Table, all: &[&str], allowed: &[&str]) -> Result<(), Error> {
    match all.iter().filter(|key| !allowed.contains(key)).find_map(|key| table.get(key)) {
        Some(value) => Err(value.error(
            format!("`{}` is a project's setting, not a user's default", value.key),
            "move it to the project's ringwall.toml",
        )),
        None => Ok(()),
    }
}
