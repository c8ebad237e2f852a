//! Cutting a DescribeInstances reply down to what nodeaddr reads.
//!
//! EC2 cannot be asked for fewer fields, and skipping an element here costs a fraction of the SDK's parsing of it.

use quick_xml::{Reader, Writer, events::Event};

pub fn applies_to(reply: &[u8]) -> bool {
    reply.trim_ascii_end().ends_with(b"</DescribeInstancesResponse>")
}

/// Every element on the way to a field that [`describe`](crate::instance::describe) reads, by its name on the wire.
fn is_read(element: &str) -> bool {
    matches!(
        element,
        "DescribeInstancesResponse"
            | "nextToken"
            | "reservationSet"
            | "ownerId"
            | "instancesSet"
            | "item"
            | "instanceId"
            | "instanceType"
            | "instanceState"
            | "name"
            | "placement"
            | "availabilityZone"
            | "availabilityZoneId"
            | "privateDnsName"
            | "dnsName"
            | "ipAddress"
            | "tagSet"
            | "key"
            | "value"
            | "networkInterfaceSet"
            | "networkInterfaceId"
            | "status"
            | "attachment"
            | "deviceIndex"
            | "networkCardIndex"
            | "privateIpAddressesSet"
            | "privateIpAddress"
            | "primary"
            | "ipv6AddressesSet"
            | "ipv6Address"
            | "isPrimaryIpv6"
    )
}

pub fn trim(reply: &[u8]) -> quick_xml::Result<Vec<u8>> {
    let (mut reader, mut writer) = (Reader::from_reader(reply), Writer::new(Vec::with_capacity(reply.len() / 2)));
    loop {
        match reader.read_event()? {
            Event::Start(tag) if !is_read(tag.local_name().as_ref()) => _ = reader.read_to_end(tag.name())?,
            Event::Eof => return Ok(writer.into_inner()),
            event => writer.write_event(event)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trimmed(xml: &str) -> quick_xml::Result<String> {
        trim(xml.as_bytes()).map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn an_unread_element_goes_with_all_that_it_holds() {
        let xml = "<item><groupSet><item><name>a</name><groupSet></groupSet></item></groupSet><name>b</name></item>";
        assert_eq!(trimmed(xml).unwrap(), "<item><name>b</name></item>");
    }

    #[test]
    fn text_that_looks_like_markup_stays_as_it_is() {
        let kept = "<value> &lt;groupSet&gt; &amp;&#233; é<![CDATA[<groupSet>]]></value>";
        let xml = format!("<item><description><![CDATA[</description>]]></description>{kept}</item>");
        assert_eq!(trimmed(&xml).unwrap(), format!("<item>{kept}</item>"));
    }

    #[test]
    fn a_reply_with_a_piece_missing_is_refused() {
        assert!(trimmed("<instancesSet><item><instanceId>i-1</instancesSet>").is_err());
        assert!(trimmed("<instancesSet><groupSet><item></instancesSet>").is_err());
    }
}
