//! The policy in force is the last good file together with what a person has granted.

mod file;
mod follower;
mod given;
mod grants;
mod in_force;
mod load;

pub(crate) use self::file::PolicyFile;
pub(crate) use self::follower::Follower;
pub(crate) use self::given::GivenSecrets;
pub(crate) use self::grants::Grants;
pub(crate) use self::in_force::{PolicyChanges, PolicyInForce, REVOKED};
pub use self::load::BadPolicy;
pub(crate) use self::load::{LoadedPolicy, Sources};
