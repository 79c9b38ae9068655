//! What may stand between a secret-like name and its value.

use super::Pattern;
#[cfg(test)]
use super::examples::Examples;

/// Spaces, tabs that may be spelt out, and colour codes.
const GAP: &str = r"(?:[ \t]|\\+t|(?:\x1b|\\+u001b)\[[0-9;]*[mK])*";

/// What closes a name: a quote, a subscript's bracket, Markdown's bold, or a colour code.
const CLOSE: &str = r#"(?:\\*["'`]|&quot;|\]|\*\*|(?:\x1b|\\+u001b)\[[0-9;]*[mK]){0,4}"#;

/// How sure it is that what follows the separator is the name's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// A value, but without quotes it may be code or prose.
    Assignment,
    /// A value that needs no quotes: a flag, a variable of the environment, a URL's query.
    Setting,
    /// A value only if it has quotes.
    Literal,
    /// A value that goes on to a closing tag.
    Element,
    /// Perhaps just the next word, so it must look like a secret.
    Mention,
}

pub(super) struct Separator {
    /// How the text must end at the end of the name.
    pub(super) name: Option<&'static Pattern>,
    /// How the text must go on from there, up to the value.
    pub(super) pattern: &'static Pattern,
    pub(super) syntax: Syntax,
    #[cfg(test)]
    pub(super) examples: Examples,
}

/// They are tried in order, until one is followed by a secret.
pub(super) static SEPARATORS: &[Separator] = &[
    // The name and the value are two fields of one record.
    Separator {
        name: None,
        pattern: pattern!("^", CLOSE, r#"[ ,]+\\*["']?(?i:value)\\*["']? ?[=:] ?"#),
        syntax: Syntax::Assignment,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                r#"<add key="ApiKey" value="«%S»" />"#,
                r#"[{"name": "DB_PASSWORD", "value": "«letmein»"}]"#,
            ],
            kept: &[r#"<input type="password" name="login" value="">"#],
        },
    },
    // A declaration with a type.
    Separator {
        name: None,
        pattern: pattern!(
            r"^(?:\??: ?(?:&'static )?[\w&<>\[\].?:]+(?: \| \w+)* | string |\[\d*\] ?)= ?"
        ),
        syntax: Syntax::Literal,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                r#"const API_KEY: &'static str = "«%S»";"#,
                "password: str | None = '«letmein»'",
                r#"var apiKey string = "«%S»""#,
                r#"char password[] = "«letmein»";"#,
            ],
            kept: &[
                "def login(password: str = None, api_key: Optional[str] = None):",
                "let password: Secret = read();",
            ],
        },
    },
    // The default of a shell's variable.
    Separator {
        name: Some(pattern!(r"\$\{\w+$")),
        pattern: pattern!("^:[-=]"),
        syntax: Syntax::Setting,
        #[cfg(test)]
        examples: Examples {
            masked: &["psql ${DB_PASSWORD:-«letmein»} now"],
            kept: &["${DB_PASSWORD:-} ${API_KEY:?unset}"],
        },
    },
    // A variable of the environment, a flag, a URL's query, or a connection string.
    Separator {
        name: Some(pattern!(
            r"(?:(?:^|[^\w.])[A-Z0-9_]+|(?:^|\W)-[\w.\-]+|[?&;][\w.\-]+|%(?:3F|26)\w+)$"
        )),
        pattern: pattern!("^(?:=|%3[Dd])"),
        syntax: Syntax::Setting,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "https://example.test/v1?api_key=«%S»",
                "see (https://example.test/?a=1&token=«abcdefgh»&b=2#top).",
                "next=%2Fv1%3Fapi_key%3D«%S»",
                "mysql --password=«letmein» app",
                "java -Ddb.password=«letmein» -jar app.jar",
                "Server=db;User Id=sa;Password=«let me in»;Encrypt=true",
                "Driver=x;PWD={«a;b c»};UID=sa",
                "AccountName=a;AccountKey=«%S+/==»;EndpointSuffix=b",
                "DB_PASSWORD=«a&b=c;d#e(f,g'h)»",
                r"DB_PASSWORD=«let\ me\nin»",
                "DB_PASSWORD=«$2b$10$%S» # the hash",
                "export DB_PASSWORD=«letmein»; make",
                "DB_PASSWORD=«correct horse battery»",
                r#"DB_PASSWORD="«ab»"'«cd»' make"#,
                r#"docker run -e "DB_PASSWORD=«let me in»" app"#,
                "Set `API_KEY=«%S»`, then run it.",
            ],
            kept: &[
                "API_KEY=$OTHER TOKEN=${GITHUB_TOKEN} PASSWORD=$(cat file) SECRET=",
                "API_KEY=<your key> TOKEN=... PASSWORD=******** API_KEY=your-key-here",
                "SECRET_KEY=os.environ[\"SECRET_KEY\"]",
                "url = \"https://example.test/?api_key=\" + key + \"&token={token}\"",
            ],
        },
    },
    // An assignment, or a field of a map, a header or a file of settings.
    Separator {
        name: None,
        pattern: pattern!(
            "^",
            CLOSE,
            GAP,
            r"(?::=|=>|[?+]=|<-|=|:|\xef\xbc[\x9a\x9d])(?:\*\* )?",
            GAP
        ),
        syntax: Syntax::Assignment,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                r#"API_KEY = "«%S»""#,
                r#"{"apiKey": "«%S»"} is the body"#,
                r#"os.environ['API_KEY'] = '«%S»'"#,
                "'password' => '«let me in»',",
                "apiKey := `«%S»`",
                "password\t=\t«letmein»",
                "password: «correct horse battery staple» # four words",
                "12:  password: «12345678»",
                "password: «пароль»",
                "password：«hunter2»",
                "password: «<%S>»",
                "Password=«letmein»;User Id=sa",
                "&quot;apiKey&quot;:&quot;«%S»&quot;",
                "**Password:** «hunter2»",
                "\x1b[34m\"password\"\x1b[0m: \x1b[32m\"«letmein»\"\x1b[0m",
                "host=db user=app password=«letmein» dbname=app",
                "user=bob,password=«letmein»,host=db",
                "{user: bob, password: «hunter2», port: 1}",
                r#"password = "«a\"b, c\\»" # escapes"#,
                r"PASSWORD='«it'\''s me»' make",
                "password: '«it''s me»'",
                r#"password = """«a "b" c»""""#,
                "password = “«let me in»”",
                r##"let password = r#"«letmein»"#;"##,
                r#"api_key = Some(String::from("«%S»"));"#,
                r#"apiKey: process.env.KEY ?? "«%S»","#,
                r#"api_keys = ["«%S»", "«%S»"]"#,
                r#"curl -H "x-api-key: «%S»" -H 'Authorization: Basic «dXNlcjpwdw==»' host"#,
                "Authorization: token «%S»",
                "The header x-api-key: «%S» was refused.",
                "Cookie: «theme=dark; sid=abc»",
                "password:\n  «letmein»\nuser: bob",
                "const apiKey =\n  \"«%S»\";\nrun();",
                "api_keys:\n  - «%S»\n  - «%S»\nuser: bob",
                "1:password: |\n2:  «let me»\n3:  «in now»\n4:user: bob",
                "PASSWORD=\"«let me»\n«in now»\"\nUSER=bob",
                "- name: DB_PASSWORD\n  value: «letmein»\n- name: USER\n  value: bob",
            ],
            kept: &[
                "self.password = password",
                "const password = input",
                "password = getpass(\"Password: \")",
                "print(\"Password: \" + hint, \"!\")",
                "connect(user=user, password=db_password, api_key=self.api_key)",
                "struct Login { password: String, api_key: Option<Secret>, secret: &'a str }",
                "password: string;",
                "client_secret: this.#secret, dot2_token: node.dot2_token",
                "const SAFE_KEY = /^[a-z0-9]+$/;",
                "kind = isKey ? \"api_key\" : \"oauth\"",
                "api_key: SecretStr",
                "password: hashed,",
                "const secret = await vault.read(name);",
                "password = base64.b64decode(encoded)",
                "token = tokens[index + 1]",
                "if password == other { Token::Secret => 1, secret::load() }",
                "password: ${{ secrets.DB_PASSWORD }}",
                "password: \"{{ vault_password }}\"",
                "apiKey: \"OPENAI_API_KEY\"",
                "secret: /run/secrets/db",
                "Password: must be at least 8 characters.",
                "Here is the secret: keep functions small",
                "if not password:\n    return\nlogin()",
                "password:\n  type: string\n  minLength: 8",
                "Password:\nLogin failed",
            ],
        },
    },
    // An element of XML, or an entry of a property list.
    Separator {
        name: Some(pattern!(r"[<>][\w:.\-]+$")),
        pattern: pattern!(r"^(?:</key>\s*<string| [^<>]{0,80})?>(?:<!\[CDATA\[)?"),
        syntax: Syntax::Element,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "<password>«let me in»</password>",
                "<key>ApiKey</key><string>«%S»</string>",
            ],
            kept: &["Vec<Secret> is a list", "<password>${env.PW}</password>"],
        },
    },
    // A flag with its value in the next word, a Dockerfile's variable, or a line of `.netrc`.
    Separator {
        name: Some(pattern!(
            r#"(?:(?:^|[\s"'])--?|(?:ENV|setenv|setx|set -\w+|login \S+) +)\w[\w\-]*$"#
        )),
        pattern: pattern!(r#"^(?:\\*["'], *|[ \t]+|$)"#),
        syntax: Syntax::Setting,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "omp --api-key «%S» -p",
                "login --password '«let me in»' --user bob",
                r#"run(["login", "--password", "«letmein»"])"#,
                "login --token \\\n  «%S» \\\n  --user bob",
                "ENV DB_PASSWORD «letmein»",
                "machine example.test login bob password «letmein»",
            ],
            kept: &[
                "Pass --api-key to the command, or use the --password flag.",
                "  --password PASSWORD  --api-key <KEY>  --token --verbose",
                "docker login --password-stdin example.test",
                r#"parser.add_argument("--password", help="what to log in with")"#,
            ],
        },
    },
    // A call that sets it.
    Separator {
        name: Some(pattern!(
            r#"(?i)(?:\b(?:define|put\w*|set\w*|\w*header|getenv|get|insert|env)\(\\*["'][\w.\-]+"#,
            r"|\b(?:set|with)\w+|\.password)$",
        )),
        pattern: pattern!(r#"^(?:\\*["'], *|\()"#),
        syntax: Syntax::Literal,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "define('DB_PASSWORD', '«letmein»');",
                r#"request.setHeader("x-api-key", "«abcdef»");"#,
                r#"source.setPassword("«letmein»");"#,
            ],
            kept: &[
                r#"fields = ["password", "username"]"#,
                r#"getSecret("database"); setPassword(value); setPassword("")"#,
            ],
        },
    },
    // A comparison, SQL, or a macro of C.
    Separator {
        name: Some(pattern!(r"(?i)(?:password|passphrase|#define \w+)$")),
        pattern: pattern!(r"^ +(?:[=!]==? *|is )?"),
        syntax: Syntax::Literal,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "ALTER USER app WITH PASSWORD '«let me in»';",
                r#"if (password === "«letmein»") {"#,
                r#"#define API_KEY "«abcdef»""#,
            ],
            kept: &[
                r#"if (typeof password === "string") {"#,
                r#"print("Wrong password " + name + "!")"#,
            ],
        },
    },
    // A sentence, a table, or any other call or command.
    Separator {
        name: None,
        pattern: pattern!(
            "^",
            CLOSE,
            r"(?:[ \t]*(?:[,(|]|[=!]==?|->)[ \t]*|[ \t]+(?:(?:is|was|to|-):? +)?)"
        ),
        syntax: Syntax::Mention,
        #[cfg(test)]
        examples: Examples {
            masked: &[
                "My password is «hunter2».",
                "aws configure set aws_secret_access_key «%S»",
                "| API key | `«%S»` |",
                r#"client.api_key("«%S»")"#,
            ],
            kept: &[
                "The password is hashed, and the token is base64.",
                "The OAuth token endpoint is slow.",
                "The key difference is the password sha256 digest.",
                "fn verify_password(hash2: &str) and token_to_utf8_string(token)",
            ],
        },
    },
];
