//! What the charts share.

/// The colour of `parallel`.
pub const OURS: &str = "#0969da";
pub const BOLD: &str = r#"font-weight="bold""#;
pub const RIGHT_ALIGNED: &str = r#"text-anchor="end""#;

/// A whole picture: `body` beneath a title and a subtitle.
pub fn picture(width: usize, height: usize, title: &str, subtitle: &str, body: &str) -> String {
    let headings = text(16, 26, BOLD, title) + &text(16, 45, "", subtitle);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" rx="6" fill="#ffffff"/>
{headings}{body}</svg>
"##
    )
}

/// `content` is not escaped, so it must not come from the user.
pub fn text(x: usize, y: usize, attributes: &str, content: &str) -> String {
    format!("<text x=\"{x}\" y=\"{y}\" {attributes}>{content}</text>\n")
}
