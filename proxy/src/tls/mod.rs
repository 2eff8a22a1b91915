//! In inspected TLS, the proxy is a server to the cell, and a client to the origin.

mod authority;
mod connector;

pub(crate) use self::authority::{CertificateAuthority, inspected_patterns};
pub(crate) use self::connector::Connector;
