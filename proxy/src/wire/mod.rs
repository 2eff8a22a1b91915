//! Reads and writes the formats that cross the proxy: TLS hellos, DNS messages and HTTP heads.
//!
//! Nothing here does I/O or consults the policy, so the fuzz targets can call all of it.

pub(crate) mod connect;
pub(crate) mod destination;
pub(crate) mod dns;
pub(crate) mod error;
pub(crate) mod framing;
pub(crate) mod head;
pub(crate) mod hello;
pub(crate) mod lfs;
pub(crate) mod push;
pub(crate) mod response;
pub(crate) mod websocket;
