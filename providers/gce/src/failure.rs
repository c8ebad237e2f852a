//! Compute's error replies and failed operations, as [`CloudError`]s. No I/O.

use nodeaddr_core::{CloudError, ErrorKind, http::Reply};
use reqwest::StatusCode;
use serde_json::Value;

/// The error in a reply to a call on `path`.
pub fn of_reply(reply: &Reply, path: &[&str]) -> CloudError {
    let body: Value = reply.json().unwrap_or_default();
    let message = body["error"]["message"].as_str();
    let error = reply.failure(message);
    let kind = match body["error"]["errors"][0]["reason"].as_str().unwrap_or_default() {
        "conditionNotMet" => return forbidden_by_policy(&error.message),
        "rateLimitExceeded" | "userRateLimitExceeded" | "quotaExceeded" => ErrorKind::Throttled,
        "resourceNotReady" => ErrorKind::Unavailable,
        // A wrong project or zone is "not found" too, so the message must name what was asked for.
        "notFound" if reply.status == StatusCode::NOT_FOUND => {
            if names_resource(message.unwrap_or_default(), path) {
                ErrorKind::NotFound
            } else {
                ErrorKind::Rejected
            }
        }
        _ => error.kind,
    };
    CloudError { kind, ..error }
}

/// The `error` of an operation that has ended. It is final, as a repeat of the request only replays it.
pub fn of_operation(error: &Value) -> CloudError {
    let code = error["errors"][0]["code"].as_str();
    let message = error["errors"][0]["message"].as_str().or(code).unwrap_or("the operation failed");
    if code == Some("CONDITION_NOT_MET") {
        return forbidden_by_policy(message);
    }
    CloudError::new(ErrorKind::Rejected, message)
}

fn names_resource(message: &str, path: &[&str]) -> bool {
    let resource = path[path.len().saturating_sub(2)..].join("/");
    message.split(['\'', '"', ' ']).any(|word| word.ends_with(&resource))
}

/// nodeaddr sends no fingerprint, so the only condition that it can fail is an organization policy.
fn forbidden_by_policy(message: &str) -> CloudError {
    let named = message.split_whitespace().find_map(|word| word.strip_prefix("constraints/"));
    let policy = match named {
        Some(name) => format!("the organization policy {name}"),
        None => "an organization policy, such as compute.vmExternalIpAccess,".to_owned(),
    };
    CloudError::new(ErrorKind::Rejected, format!("{policy} forbids it: {message}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn error(status: StatusCode, reason: &str, message: &str) -> CloudError {
        let body = json!({ "error": { "message": message, "errors": [{ "reason": reason }] } }).to_string().into();
        of_reply(&Reply { status, headers: Default::default(), body }, &["zones", "z", "instances", "a"])
    }

    #[test]
    fn only_a_404_about_the_instance_means_not_found() {
        let missing = |name| error(StatusCode::NOT_FOUND, "notFound", &format!("The resource '{name}' was not found"));
        assert_eq!(missing("projects/p/zones/z/instances/a").kind, ErrorKind::NotFound);
        assert_eq!(missing("projects/p").kind, ErrorKind::Rejected);
        assert_eq!(error(StatusCode::NOT_FOUND, "", "instances/a").kind, ErrorKind::Unavailable);
    }

    #[test]
    fn a_403_is_throttling_or_a_missing_permission_by_its_reason() {
        assert_eq!(error(StatusCode::FORBIDDEN, "rateLimitExceeded", "").kind, ErrorKind::Throttled);
        assert_eq!(error(StatusCode::FORBIDDEN, "forbidden", "").kind, ErrorKind::Denied);
    }

    #[test]
    fn an_organization_policy_is_a_refusal_in_a_reply_and_in_an_operation() {
        let message = "Constraint constraints/compute.vmExternalIpAccess violated for project 1.";
        let in_reply = error(StatusCode::PRECONDITION_FAILED, "conditionNotMet", message);
        let in_operation = of_operation(&json!({ "errors": [{ "code": "CONDITION_NOT_MET", "message": message }] }));
        for refusal in [in_reply, in_operation] {
            assert_eq!(refusal.kind, ErrorKind::Rejected);
            assert!(refusal.message.starts_with("the organization policy compute.vmExternalIpAccess forbids it"));
        }
    }
}
