//! `[[service]]`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::network::read_requests;
use super::reader::{Table, Value};
use crate::{Destination, Error, HostName, Pattern, Service, reserved};
use ringwall_rules::EntryParts;

pub(super) const KEYS: &[&str] = &["name", "port", "to", "compose", "requests"];

pub(super) fn read(root: &Table) -> Result<Vec<Arc<Service>>, Error> {
    let mut taken = HashSet::new();
    let mut in_cell = HashMap::new();
    root.each("service", |value| {
        let service = read_service(&value.table("service")?)?;
        let Service { name, port, .. } = &service;
        let is_copy = matches!(service.to, Destination::Compose(_));
        // A copy listens on the cell's loopback, whatever it is called.
        let place = if is_copy { "localhost" } else { name.as_str() };
        if !taken.insert((place.to_owned(), *port)) {
            return Err(value.error(
                format!("two services are at {place}:{port}"),
                "give one of them another port",
            ));
        }
        if name.as_str() != "localhost"
            && *in_cell.entry(name.clone()).or_insert(is_copy) != is_copy
        {
            let cause =
                format!("\"{name}\" names both a copy in the cell and a service outside it");
            return Err(value.error(cause, "give one of them another name"));
        }
        Ok(Arc::new(service))
    })
}

fn read_service(table: &Table) -> Result<Service, Error> {
    let name = table.require("name", "\"models\"")?;
    let name = name
        .text()?
        .trim()
        .parse::<HostName>()
        .ok()
        .filter(|name| !reserved::contains(name))
        .ok_or_else(|| name.expected("the host name that the agent will use", "\"models\""))?;
    let port = table.require("port", "11434")?;
    if let taken @ (53 | reserved::TCP_PORT | reserved::DNS_PORT) = port.port()? {
        let cause = format!("port {taken} is the cell's own");
        return Err(port.error(cause, "give the service another port"));
    }
    let requests = read_requests(table)?;
    let to = match (table.get("to"), table.get("compose")) {
        (Some(to), None) => read_destination(to)?,
        (None, Some(compose)) if requests.is_some() => {
            let cause =
                "a copy in the cell is reached without the proxy, so `requests` could not hold";
            return Err(compose.error(cause, "remove `requests`, or use to = \"NAME:PORT\""));
        }
        (None, Some(compose)) => Destination::Compose(compose.word()?),
        _ => {
            return Err(table.error(
                "a service needs one of `to` and `compose`",
                "write to = \"host:11434\" or compose = \"db\"",
            ));
        }
    };
    Ok(Service { name, port: port.port()?, to, requests })
}

fn read_destination(value: Value) -> Result<Destination, Error> {
    let text = value.text()?;
    match EntryParts::split(text) {
        Ok(EntryParts { pattern: Pattern::Exact(name), port: Some(port), .. })
            if !text.contains('/') =>
        {
            Ok(match name.as_str() {
                "host" | "localhost" | "host.docker.internal" => Destination::Host(port),
                _ => Destination::Sibling(name, port),
            })
        }
        _ => Err(value.expected(
            "\"host:PORT\" for this machine, or a container's name and port",
            "\"host:11434\"",
        )),
    }
}
