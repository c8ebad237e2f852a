//! XML from JSON in the shape that the AWS CLI prints.

use serde_json::Value;

use crate::cloud::http::Reply;

pub const EC2: &str = r#" xmlns="http://ec2.amazonaws.com/doc/2016-11-15/""#;
pub const STS: &str = r#" xmlns="https://sts.amazonaws.com/doc/2011-06-15/""#;

pub fn document(status: u16, root: &str, namespace: &str, content: &str) -> Reply {
    let body = format!(r#"<?xml version="1.0" encoding="UTF-8"?><{root}{namespace}>{content}</{root}>"#);
    Reply::new(status, "text/xml;charset=UTF-8", body)
}

/// The fields of an object under the names that EC2 uses on the wire.
pub fn ec2(fields: &Value) -> String {
    let mut xml = String::new();
    write(&mut xml, fields, "", wire_name);
    xml
}

/// The fields of an object under their own names.
pub fn verbatim(fields: &Value) -> String {
    let mut xml = String::new();
    write(&mut xml, fields, "", |_, field| field.to_owned());
    xml
}

fn write(xml: &mut String, value: &Value, parent: &str, rename: fn(&str, &str) -> String) {
    let mut element = |name: &str, content| {
        xml.extend(["<", name, ">"]);
        write(xml, content, name, rename);
        xml.extend(["</", name, ">"]);
    };
    match value {
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, content)| !content.is_null());
            set.for_each(|(field, content)| element(&rename(parent, field), content));
        }
        Value::Array(items) => items.iter().for_each(|item| element("item", item)),
        Value::String(text) => xml.push_str(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")),
        other => xml.push_str(&other.to_string()),
    }
}

fn wire_name(parent: &str, field: &str) -> String {
    let irregular = match field {
        "BlockDeviceMappings" => "blockDeviceMapping",
        "Groups" | "SecurityGroups" => "groupSet",
        "Ipv4Prefixes" => "ipv4PrefixSet",
        "Ipv6Addresses" => "ipv6AddressesSet",
        "Ipv6Prefixes" => "ipv6PrefixSet",
        "NetworkInterfaces" => "networkInterfaceSet",
        "PrivateIpAddresses" => "privateIpAddressesSet",
        "PublicDnsName" if parent != "association" => "dnsName",
        "PublicIpAddress" => "ipAddress",
        "State" if parent.is_empty() => "instanceState",
        "Tags" => "tagSet",
        _ => return field[..1].to_lowercase() + &field[1..],
    };
    irregular.to_owned()
}
