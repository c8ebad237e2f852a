//! Finding the server of a Node that has no providerID.

use std::{collections::BTreeSet, sync::Arc};

use nodeaddr_core::{
    Calls, CloudError, ErrorKind, Match, Query, choose_match,
    names::{are_alike, first_label},
};

use super::{instance_reader::MatchedServer, system_uuid};
use crate::api::{client::Client, nova::Server};

/// Nova's filter for every name that [`choose`] could accept for these queries, whose short names have one length.
///
/// Nova escapes `|` on MySQL, so each position takes any of the characters that the names have there.
pub fn name_regex(queries: &[&Query]) -> String {
    let length = queries.first().map_or(0, |query| query.short_name().len());
    let at = |index| queries.iter().filter_map(move |query| query.short_name().as_bytes().get(index));
    let classes: String = (0..length).map(|index| class(at(index).map(u8::to_ascii_lowercase).collect())).collect();
    format!(r"^{classes}(\..*)?$")
}

/// Databases differ in whether case counts, and in their escapes, so an odd character becomes a wildcard.
fn class(characters: BTreeSet<u8>) -> String {
    let mut class = String::new();
    // A dash sorts first, and only at either end of a class is it no range.
    for c in characters.into_iter().map(char::from) {
        match c {
            'a'..='z' => class.extend([c, c.to_ascii_uppercase()]),
            '0'..='9' | '-' => class.push(c),
            _ => return ".".into(),
        }
    }
    if class.len() == 1 { class } else { format!("[{class}]") }
}

/// The server's name as [`Query::short_name`] would have it.
pub fn short_name(server: &Server) -> String {
    let name = server.name.as_deref().unwrap_or_default();
    first_label(name).to_lowercase()
}

/// Tries the systemUUID, the exact name, the name in any case, and then with or without its domain.
pub async fn choose<'a>(
    client: &Client,
    calls: &Calls,
    query: &'a Query,
    candidates: &[Arc<Server>],
) -> Result<MatchedServer<'a>, CloudError> {
    let matched = |server, matched_by| Ok(MatchedServer { query, server, matched_by });
    let exact = only_one(query, candidates, |name| name == query.name);
    let uuid = system_uuid::of(query);
    if let Some(uuid) = &uuid {
        match &exact {
            Ok(Some(server)) if server.id.eq_ignore_ascii_case(uuid) => return matched(server.clone(), Match::Name),
            // A server that has the Node's name may be a mere namesake.
            _ => {
                if let Some(server) = system_uuid::server(client, calls, uuid).await? {
                    return matched(Arc::new(server), Match::SystemUUID);
                }
            }
        }
    }
    if let Some(server) = exact? {
        return matched(server, Match::Name);
    }
    // The kubelet lowers the case of its host's name. On bare metal, its systemUUID is the hardware's.
    if let Some(server) = only_one(query, candidates, |name| name.eq_ignore_ascii_case(&query.name))? {
        return matched(server, Match::Name);
    }
    let miss = format!("no server of the project is named {}", query.name);
    if let Some(uuid) = uuid {
        // A similar name would be contradicted by this UUID.
        return Err(CloudError::new(ErrorKind::NoMatch, format!("{miss} or has the Node's systemUUID {uuid}")));
    }
    match only_one(query, candidates, |name| are_alike(&query.name, name))? {
        Some(server) => matched(server, Match::SimilarName),
        None => Err(CloudError::new(ErrorKind::NoMatch, miss)),
    }
}

fn only_one(
    query: &Query,
    candidates: &[Arc<Server>],
    accepts: impl Fn(&str) -> bool,
) -> Result<Option<Arc<Server>>, CloudError> {
    let live = candidates.iter().filter(|server| !server.is_deleted());
    let matches = live.filter(|server| server.name.as_deref().is_some_and(&accepts));
    choose_match(&query.name, matches.cloned().collect(), |server| &server.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_filter_serves_many_names_without_alternatives() {
        let queries = ["a-1.example", "ab2", "a01"].map(|name| Query { name: name.into(), ..Query::default() });
        assert_eq!(name_regex(&[&queries[0]]), r"^[aA]-1(\..*)?$");
        assert_eq!(name_regex(&queries.each_ref()), r"^[aA][-0bB][12](\..*)?$");
    }
}
