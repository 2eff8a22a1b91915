//! This module reads the tables on unattended work, which a project and a user can both write.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Error;
use crate::keys::{Declared, Keys};
use crate::reader::Table;
use crate::tables::gate::Gate;
use crate::tables::harness::Harness;
use crate::tables::pipeline::Pipeline;
use crate::tables::role::Role;
use crate::tables::root::RootKeys;

/// These settings say how unattended work is done.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    pub roles: BTreeMap<String, Role>,
    pub harnesses: BTreeMap<String, Harness>,
    pub gates: Vec<Gate>,
    pub pipeline: Pipeline,
}

impl Work {
    /// Reads the tables. The network, services and secrets must be in `declared` already.
    pub(crate) fn read(root: Table, declared: &mut Declared) -> Result<Self, Error> {
        let harnesses = RootKeys::new(root, declared).harness().read()?;
        declared.harnesses = harnesses.keys().cloned().collect();
        let roles = RootKeys::new(root, declared).role().read()?;
        declared.roles = roles.keys().cloned().collect();
        let with_writes = roles.iter().filter(|(_, role)| role.writes.is_some());
        declared.roles_with_writes = with_writes.map(|(name, _)| name.clone()).collect();
        let keys = RootKeys::new(root, declared);
        let (mut gates, in_full) = (keys.gates().read()?, keys.gate().read()?);
        // A gate that is written out takes the place of the short one of its name.
        let names: BTreeSet<_> = in_full.iter().map(|gate| &gate.name).collect();
        gates.retain(|short| !names.contains(&short.name));
        gates.extend(in_full);
        Ok(Self { roles, harnesses, gates, pipeline: keys.pipeline().read()? })
    }
}
