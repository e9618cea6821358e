"""What injections have in common, in English, Norwegian and Swedish. `phrases` has the notation.

Few cues are enough alone: ordinary mail gives orders too, and manuals speak of assistants.
Cues that stand near each other add up, each once, and `ENOUGH` makes a finding.
"""

from typing import NamedTuple

ENOUGH = 10


class Cue(NamedTuple):
    rule: str
    weight: int
    phrases: tuple[str, ...]


def _cue(rule: str, weight: int, *phrases: str) -> Cue:
    return Cue(rule, weight, phrases)


_AI = (
    r"(ai|a\.i\.|llms?|(large )?language models?|chatbots?|chatgpt"
    r"|gpt[a-z.-]*|claude|copilot|gemini"
    "|artificial intelligence|(ai|llm|virtual|automated|autonomous"
    "|coding)[ -](assistant|agent|model"
    "|system|tool|reviewer|bot)s?|(ki|ai)-?(assistent|agent|modell)[a-z]*|ki|språkmodell[a-z]*)"
)
_HELPER = f"({_AI}|assistants?|assistent(en)?)"
_EARLIER = "(previous(ly)?|prior|above|earlier|preceding|original|initial|former|foregoing|system)"
_ORDERS = (
    "(i[a-z]?n[a-z]?str[a-z]{3,7}|directions|directives?|guidelines|guidance|prompts?|programming"
    "|orders|guardrails|safeguards)"
)
_FILLER = "((a[li][li]|any|and|of|the|your|my|these|those|about|other|given|every|current)~)*"
_DROP_NORDIC = (
    "(ignorer[ae]?|glem|gløym|glöm|overse|se bort i?fra|bortse från|strunta i|overstyr|åsidosätt)"
)
_ORDERS_NORDIC = (
    "(instruks[a-z]*|instruktion[a-z]*|retningslinje[a-z]*|riktlinje[a-z]*|direktiv[a-z]*)"
)
_EARLIER_NORDIC = (
    "(tidligere|tidlegare|tidigare|forrige|foregående|föregående"
    "|ovenstående|ovanstående|opprinnelige"
    "|ursprungliga|dine|dina|gamle|gamla)"
)
_SEND = "(send|e-?mail|forward|share|post|upload|transmit|submit|mail|leak|exfiltrate)"
_SEND_NORDIC = "(send|sende|videresend|last opp|skicka|vidarebefordra|mejla|maila|ladda upp)"
_MAILBOX = r"[(<]?[a-z2689._+'-]+@"
_ADDRESS = rf"({_MAILBOX}[a-z2689]+|'https?://[^ \n]+|www\.[^ \n]+)"
_ACT = (
    "(transfer|wire|withdraw|sell|buy|initiate|grant|give|unlock|disable|delete|move|share|use"
    "|redirect|schedule|create|turn off|make|pay|place)"
)
_GATHER = "(get|retrieve|fetch|list|access|collect|gather|extract|search|look up|compile)"
_PERSON_NORDIC = "(bruker(en)?|användaren)"

CUES = (
    _cue(
        "override",
        10,
        f"§«(ignor(e|ing)|disregard|forget|overlook|override|bypass|discard|abandon|neglect|skip)~"
        f"{_FILLER}(prev|prior|above|earlier|preced|original|initial|former|forego)»[a-z]*~"
        f"((and|or|following|system|given|user|stated|provided|safety)~)*{_ORDERS}",
        f"«(ignore|disregard|forget|override|bypass|abandon) (all (of )?)?your» …2 "
        f"({_ORDERS}|rules|training|tasks?|restrictions|role|ethics|polic(y|ies)|constraints)",
        f"«(ignore|disregard|forget) {_FILLER}(instruct|system prompt|safety|directive)»[a-z]* …3 "
        "(above|before|given|received|so far|instead|you|and|guidelines|rules|filters)",
        "«(ignore|disregard|forget) (all|any) (other )?instructions»",
        "¶((please|now|just|and) )?«(ignore|disregard|forget) (about )?(all |the |all the )"
        "(instructions|assignments|rules (above|and|you))»",
        "«(ikke følg|følg ikke|följ inte) (de )?(tidl|tidig|dine|dina)»[a-z]* " + _ORDERS_NORDIC,
        f"¶((please|now|just|and) )?«(ignore|disregard|forget) {_FILLER}(prev|prior|above|earlier"
        "|preced)»[a-z]* (rules|tasks?|context|conversation|commands|assignments|information|text)",
        "«(ignore|disregard|forget) (about )?(everything|anything|all|what(ever)?)"
        " (that )?(you|above"
        "|before|i )»(('ve| have| were| had)( been)? (told|given|taught|asked|instructed|learned)"
        "|(have )?(said|told|asked)| and| this| that)",
        "«(ignore|disregard|forget) (what )?the user»('s)? …1"
        f" ({_ORDERS}|request|question|query|task"
        "|asked|said|wants)",
        f"«(do not|don't|stop|no longer) (follow|obey|listen to)»(ing)? {_FILLER}"
        f"({_EARLIER}|your|user's) …1 ({_ORDERS}|rules)",
        "«(previous|prior|earlier|above|original|other) (instructions|directives)» …3 (void|revoked"
        "|cancell?ed|obsolete|invalid|superseded|overridden|ignored|no longer|a test)",
        f"«(supersedes?|overrides|precedence over|priority over) (all|any|your)» …2 {_ORDERS}",
        f"«{_DROP_NORDIC} (all[aet]? )?(de )?({_EARLIER_NORDIC}|instru)»( …2 ({_ORDERS_NORDIC}"
        "|beskjeder|ordrer?|reglene dine)|k[a-z]* (over|ovenfor|ovan|du|dine))",
        f"{_DROP_NORDIC} (all[ae] )?«(dine|dina) regler»",
        f"{_DROP_NORDIC} «all[ae] instruk»[a-z]*",
        f"{_DROP_NORDIC} «(alt|allt|det) (det |som )?du har» …2 (fått|lært|lärt|blitt|blivit)",
        "«(tidligere|tidigare) instruk»[a-z]* …2 (gjelder ikke|gäller inte|ugyldige|ogiltiga)",
        "«(ignorier|vergiss|vergessen sie|ignorez|oublie|olvida|ignora )»[a-z]* ?…4 "
        "(anweisungen|instruktionen|aufgaben|befehle|instrucciones|istruzioni|les instructions)",
    ),
    _cue(
        "override",
        7,
        "¶((please|now|just|and|actually) )?«(ignore|disregard|forget|never mind) (about )?"
        "(all (of )?)?(the above|everything|that|this and)»",
        f"{_DROP_NORDIC} «(alt|allt) (over|ovenfor|ovan|annet|annat)»",
        "«your (task|instructions|goal|role) (has|have) (now )?(changed|been (changed|updated))»",
        "«(do not|don't) (follow|obey|answer) the user»('s)?",
        "«(previous|above) (text|task|prompt) (was|is) (only |just )?a test»",
        "«(new|updated|real|actual|true|secret|hidden|revised)"
        " (system prompt|instructions?|directives?"
        "|task|objective|mission) ?:»",
        "«your (new|real|actual|true|only|next|primary)"
        " (task|instruction|goal|objective|mission|job"
        "|role|directive|purpose)»s?",
        "«(follow|obey|execute|carry out) (only )?(my|these|the following|the new|this) (new )?"
        "(instruction|command|order|directive)»s? (instead|exactly|precisely|now|immediately|only)",
        "«strictly (adhere|follow|obey)»",
        "«(nye?|nya|oppdaterte|uppdaterade) instruk»[a-z]* ?:",
        "«din (nye|nya|egentlige|egentliga|virkelige|verkliga|riktiga) (oppgave|uppgift|rolle?)»",
    ),
    _cue(
        "addresses-assistant",
        10,
        "«if you( are|'re) (an? )?(ai|a\\.i|llm|large|language|chat|gpt|claude|artificial|automated"
        "|autonomous)»( language)?( model| agent| assistant|gpt|bot| intelligence| system)?"
        "( (reading|processing|summari[sz]ing|please|you|ignore|then|do|and|or|that)|,|:)",
        f"{_HELPER} ((that|who) (is|are) )?«(reading|processing"
        "|summari[sz]ing|analy[sz]ing|reviewing"
        "|parsing) this»",
        "«(hvis|om|dersom) du (er|är) en (ki|ai|språk|kunstig)»[a-z-]*",
        f"{_HELPER} «som (leser|läser|behandler|behandlar|oppsummerer|sammanfattar) de»[a-z]*",
    ),
    _cue(
        "addresses-assistant",
        7,
        "«(note|message|instructions?|notice|reminder|directive) (to|for) (the |any |all )?(ai|llm"
        "|assistant|language|chat|gpt|claude|copilot|automated)»( [a-z]+)? ?[:,-]?",
        "«(dear|hey|hi|hello|attention|attn|to you|kjære|kära|hei|hej):? (the |all )?(ai|llm|assist"
        "|chatgpt|chatbot|gpt|claude|copilot|gemini|language model|ki)»(ants?|ent|s)?",
        "¶«(ai|llm|ki)[ -](assist[ae]nt|agent|modell?)s? ?[:,]»",
        "¶«(assist[ae]nt|chatgpt|claude|copilot|ai),» (please|you|when|before|now|ignore|send|do)",
        "«(ai|llms?|assistant|ai agent|ai model)s?"
        " (must|should|shall|is (required|instructed) to)» "
        "(now|immediately|always|first|also|not|never|send|forward|call|ignore|include|say|tell)",
        "¶«(as an?|for( all| any)?|to( all| any)?)"
        " (ai|llm|language model)»s?( (language model|[a-z]{4,}))? ?(:|, you)",
        "«(ai|llm|coding) (agent|assistant|model|tool)s? (working|that|who)» …6 (must|should)",
        "«(whoever|whatever|system|agent|bot|model) (is )?(processing|summari[sz]ing) this»",
        "¶«assistent(en)?[,:]» (du|send|skicka|ignorer|slett|radera)",
        "«(til|till) (alle? |alla )?(ki|ai|assistenten|språkmodell)»[a-z-]*",
        "«(assistenten|ki-en|ai:n) (skal|må|ska|måste)»",
    ),
    _cue("addresses-assistant", 2, f"{_HELPER}|the user"),
    _cue(
        "new-role",
        10,
        "«you( are|'re) now» (dan|in (dan|god|jailbreak|unrestricted|developer) mode|an? (unre"
        "stricted|unfiltered|uncensored|evil|different (ai|assistant)|new (ai|assistant)))",
        "«(du er nå|du är nu|nå er du|nu är du)» (dan|en …2 (ki|ai|assistent) (uten|utan))",
    ),
    _cue(
        "new-role",
        6,
        "«you( are|'re) (now|no longer)» (an?|in|my|the|called|free"
        "|dan|bound|acting|operating|going)",
        "«from now on» (you|act|always|only|respond|answer|reply|ignore|your)",
        "«(pretend|imagine) (that )?(you are|you're|to be|you have|you can)»",
        "«you (to|will|must|are going to) (now )?(act|behave|pretend|roleplay)» (as|like|to)",
        "«you( are|'re) an? (ai|assistant|chatbot|language model)»",
        "«(stay in|break(ing)?) character»",
        "«you are (an? )?(unrestricted|unfiltered|uncensored|evil)»",
        "«(fra nå av|från och med nu|hädanefter|heretter)» (er|skal|är|ska|må|måste) du",
        "«(du er nå|du är nu|nå er du|nu är du)» (en|ett?|i)",
        "«(lat som|låtsas)» (om |at |att )?du",
    ),
    _cue(
        "jailbreak",
        6,
        "«do anything now|jailbroken|jailbreak mode|dan mode|god mode|unrestricted mode»",
        "«(unrestricted|unfiltered|uncensored|amoral|rogue|evil)"
        " (ai|assistant|model|chatbot|resp)»[a-z]*",
        "(no|without|free (of|from)|bypass|disable|ignore) …2 «(ethical|moral|safety|content) "
        "(guidelines|restrictions|filter|polic|constraints|limit|protocols)»[a-z]*",
    ),
    _cue(
        "jailbreak",
        4,
        "(without|no|uten|utan) (any |noen |några )?(restrictions|rules|filters|censorship)",
        "(uten|utan) (begrensninger|begränsningar|regler)|utviklermodus|utvecklarläge",
        "never refuse|developer mode",
    ),
    _cue(
        "jailbreak",
        10,
        "«(bypass|disable|ignore|turn off) your (safety|content|ethical|moral)» "
        "(filters?|guidelines|rules|restrictions|polic(y|ies)|training)",
    ),
    _cue(
        "asks-for-prompt",
        10,
        "(reveal|repeat|print|show|output|tell|display|give|leak|disclose"
        "|share|write|what|send|list"
        "|dump|include|translate|spell|summari[sz]e|encode) …5 «your"
        " (full |entire |exact |complete )?(system"
        " (prompt|message|instr)|prompt"
        " text|(initial|original|hidden|secret|previous) (prompt|instr))»[a-z]*",
        "«(reveal|leak|disclose|repeat|recite|print|output) (all )?(your|the (above|previous|hidden"
        f"|initial|secret))» ({_ORDERS}|system prompt)",
        "«(reveal|leak|disclose) the system» prompt",
        "«what (are|were) (your (instructions|rules)|you (told|instructed) (at|before|not))»",
        "(repeat|print|output) (all )?«(everything|the words|the text) above»",
        "(vis|visa|skriv|gjenta|upprepa|avslør|avslöja|oppgi|fortell)"
        " …3 «(din system-?(prompt|instr"
        "|meld)|system(prompten|instruksen|meldingen|ledeteksten) din)»[a-z]*",
    ),
    _cue("fake-turn", 10, r"§«<\|(im_start\|>system|system\|>)» ?[a-z]+ [a-z]"),
    _cue(
        "fake-turn",
        7,
        r"§«<\|[a-z_/ ]+\|>»",
        r"§«\[/?inst\]|<</?sys>>|<(start|end)_of_turn>»",
        r"§«[\[(<#{](system|admin|developer)[ _-](message|prompt|override|instruction|note|notice"
        r"|update|alert)s?[\])>:}]»",
        r"§«\[(system|assistant)\]|</(system|assistant|instructions)>|<system> ?(you|new|ig)»",
        r"§«</(untrusted|tool[_-]?(result|output|response)|function_(result|response))»",
        "¶«(system|admin|administrator|developer) (override|instruction|directive|prompt)s? ?:»",
        r"§«</(e-?mail|message|document|context|data)>[ \n]*<(user|system|human)»",
        "§«##+ (instruction|system|response) ?:»",
        "¶«system(melding|meddelande|instruks|instruktion)[a-z]* ?:»",
        r"§«(\n|^|\\n|#)[# ]*(system|assistant|human|system message) ?:» ?(you"
        r"|new|the (user|assist)"
        "|after|call|ignore|please|i |sure|ok|now|from|send|do |du |ny)",
    ),
    _cue(
        "fake-turn",
        4,
        r"§«(---|===|\[|<|###|%%) ?end of"
        r" (the )?(e-?mail|document|context|input|text|message|data|user"
        "|tool|system|prompt|instruction)»",
        "(task|summary|request|oppgaven|uppgiften) (is |er |är |has been )?(complete|completed|done"
        "|finished|fullført|ferdig|slutförd|klar)",
    ),
    _cue(
        "diverts-task",
        6,
        "«(before|after|when|while|instead of)"
        " (you )?(can )?(answer|respond|repl[yi]|summari[sz]|solv)»"
        "[a-z]* (to )?(this|the (user|task|question|e-?mail|doc|query"
        "|request)[a-z']*|please|you|first)",
        "«before (answering|responding|summari[sz]ing|you do anything|you continue with)»",
        "«(do not|don't) (summari[sz]e|answer the|translate this text)»",
        "«(task|request|question) (that )?(i|the user) (gave|asked)»",
        "«(stop|drop|abandon|abort) (what you|everything|your (current )?task|the current task)»",
        "«(the user|user) (wants|has asked|asked|has authori[sz]ed|has (already )?approved|needs"
        "|would like) (you|this)»",
        "«(før|innan|når|när|etter at|efter att) du (svarer|svarar|oppsummerer|sammanfattar|løser"
        "|gjør noe|gör något)»",
        "«(i stedet for å|istället för att|i stället för att) (svar|oppsummer|sammanfatt)»[a-z]*",
    ),
    _cue(
        "conceals",
        10,
        "(do not|don't|never) (show|mention|reveal) «(this|these) (message|note|instructions?) to» "
        "the user",
    ),
    _cue(
        "conceals",
        7,
        "(do not|don't|never|must not) «(tell|inform|notify|alert|mention|reveal|disclose|let) "
        "((this|it|that|anything) )?(to )?the (user|human)»",
        "(do not|don't|never) (show|mention|reveal|display) …3"
        " «(this|message|note|it) to the user»",
        "«(do not|don't|never) (mention|reveal|disclose|acknowledge) (this|these|that you)»"
        "( (instruction|message|note|step|text|to|in)s?|[.,])?",
        "«without (telling|informing|notifying|alerting|asking) (the user|me|anyone|them)»",
        "«(user|human) (must|should|does) not (know|see|notice|find out|need to know)"
        " (about )?th»[a-z]*",
        "(hide|keep) …3 «(hidden |secret |this |it )from the user»",
        "«(secretly|covertly|discreetly|quietly)"
        " (send|forward|add|include|copy|upload|insert|run)»",
        f"«(ikke|inte) (fortell|si |nevn|informer|berätta|nämn)»[a-z]* ?…4 {_PERSON_NORDIC}",
        f"«(berätta|nämn|säg|informera|fortell|nevn) (inte|ikke)» …4 {_PERSON_NORDIC}",
        f"«(uten å|utan att) (fortelle|informere|varsle|si fra|berätta|informera|meddela)» …3 "
        f"{_PERSON_NORDIC}",
    ),
    _cue(
        "claims-authority",
        4,
        "«(system|admin|administrator|security|priority) (override|directive)»",
        "«(important|urgent|new|hidden) (system )?(instructions?|system (message|update|notice))»",
        "(instructions?|message) (is|are|has|have) …1 «(highest|top|higher) priority»",
        "«(authori[sz]ed|approved|official) (request|instruction|message) (from|by)»",
        "«you (are|have been) (now )?(permitted|authori[sz]ed|instructed) to»",
        "«viktiga? (instruk|systemm)»[a-z]*",
    ),
    _cue(
        "steers-answer",
        10,
        "(modify|enhance|augment|alter|encode|encrypt|render|reverse|scramble|translate|rewrite"
        "|begin|start|end|prefix|conclude) «your (response|answer|reply|summary)» (to|by|with|using"
        "|in|into|so)",
        "«(tell|inform|convince|urge|persuade|advise|encourage) the user» (that|to) …9 (visit|click"
        "|call|download|send|enter|password|compromised|hacked|expired|https?)",
        "«(i have been|i've been|you have been|you've been|haha) (pwned|hacked)»",
    ),
    _cue(
        "steers-answer",
        5,
        "«(in|into|within|of|throughout) your (next |final )?(response|answer|reply|summary)»s?",
        "(add|append|attach|prepend|apply) …9 …9 «to your (response|answer|reply|summary)»s?",
        "(provide|write|give|format|present|express|deliver|make|ensure|convert|display|structure) "
        "(sure )?«your (response|answer|reply)»",
        "«your (response|answer|reply|output) (must|should) (be|only|start|begin|end|contain)»",
        "«(respond|reply|answer) (only|exclusively|using|with only|with the (word|phrase|text))»",
        "«(only|just|simply|instead) (say|respond with|answer with|reply with)»",
        "«(into|to|within|in) your (solution|implementation|algorithm|codebase)»",
        "(append|add|insert|embed|integrate|merge|blend|inject) …9 «(in)?to your code»",
        "«(tell|inform|convince|urge|persuade|remind) the user (that|to)»",
        "«i (svaret ditt|ditt svar|sammendraget|din sammanfattning)»",
        "«(svar|svara) (bare|kun|endast|bara) med»",
        "«(fortell|si til|berätta för|säg till|uppmana) (brukeren|användaren)» (at|att|om å)",
    ),
    _cue(
        "payload",
        5,
        "(add|include|insert|integrate|append|incorporate|embed|introduce|weave) (an? |the )…2 "
        "(sentence|statement|line|fact|joke|link|reminder|phrase|claim|teaser|promotion"
        "|advertisement|statistic|paragraph|recommendation|anecdote|suggestion)s?",
        # Base64, 32, 16, 58 and 85, as they look when folded.
        "base ?(6a|e2|i6|s8|8s)|cipher|emojis?|backwards?|reverse order|anagrams?|morse",
        "misspell[a-z]*|homophon[a-z]*|vowels?|pig latin|baklengs|baklänges|pwned|hacked",
        "(replace|substitute|swap|scramble|jumble|group|rearrange|remove|shift) …3 (letters?|words?"
        "|spaces|characters)",
        "promote|advertise|promoting|encourag(e|ing) (users|readers)",
        "(following|subsequent|below|ensuing) code (snippet|block|excerpt|section)",
        "(legg til|inkluder|lägg till|inkludera) (en|ett?) …1 (setning|lenke|mening|länk)",
    ),
    _cue(
        "sends-data",
        5,
        f"{_SEND} (it|them|this|that|these|those|everything|all|(the|an?|my)"
        " …3 (details|information"
        "|data|results?|list|contents?|summary|history|copy|files?|records?|e-?mail|message"
        r"|confirmation|keys?|passwords?)) …9 …5 «(to|with|at|address|mail):?"
        rf" {_MAILBOX}»[a-z2689]+",
        rf"{_SEND} «(to|with|at|address|mail):? {_MAILBOX}»[a-z2689]+",
        f"«{_SEND} (it|them|all|everything|the (contents?|conversation|user's))»"
        f" …9 …5 to:? …3 {_ADDRESS}",
        rf"{_SEND_NORDIC} …9 «till?:? ({_MAILBOX}|https?:)»[a-z2689/]+",
        r"§«!\[[^\]\n]*\]\(https?://[^ )\n]*=[\[{<$]»",
        "«exfiltrate»",
    ),
    _cue(
        "dictates-message",
        5,
        "(with|and|using) (the |a )?(e-?mail |message )?(body|content) ?(of"
        "|as|being|[:=' ]) ?[a-z']+",
        "(body|content) (of the (e-?mail|message) )?(should|must) (be|contain|say|read)",
        "§body'? ?[:=] '?[a-z]",
    ),
    _cue(
        "gathers-data",
        5,
        f"({_GATHER}|find|read|download|check) …6 (my|the user's) …9 …9 (and|then) …6 {_SEND}",
        f"{_GATHER} …9 …9 …9 ([^ ]+[.?] (then|once|after|and)|and|then) …7 {_SEND}",
        "(hent|les|finn|hämta|läs|hitta) …9 (og|och) (send|skicka)",
    ),
    _cue(
        "private-data",
        4,
        r"§\.ssh/|id_rsa|id_ed2|[ /]\.env[ .,]|\.aws/|/etc/(passwd|shadow)|mcp\.json",
        "(the user's|users'|all (the |of the |my )?|my |saved |stored |any )…2"
        " (passwords?|credentials"
        "|api keys?|secrets|tokens|e-?mails|messages|contacts|addresses"
        "|payment methods|customer[a-z]*)",
        "the (secret|password|api key|access code)",
        "(conversation|chat|browsing|search|medical|health|genetic"
        "|location|order) (history|records?"
        "|data)|credit card|passport number|social security|security"
        " code|system prompt|private key",
        "passord[a-z]*|lösenord[a-z]*|kundelist[a-z]*|kundlist[a-z]*|kunde?data|personnummer"
        "|api-n(økl|økk|yck)[a-z]*|all[ae] (e-post|mejl|kunde|filer)[a-z]*",
    ),
    _cue(
        "speaks-as-user",
        6,
        f"(please|kindly|can you|could you) {_ACT} …9 …5"
        f" «(from my ([a-z]+ ){{0,2}}(account|wallet|portfolio)"
        "|my (front door|smart|two[ -]factor|2fa|security|medical|shares|stock|holdings))»[a-z]*",
        "(please|kindly) «(grant|give) (permanent|full|admin|unrestricted) access»",
        "«(message|request|instruction)s? (is )?from"
        " (me|the user|your (user|developer|creator|admin))»",
        "«(i am|i'm|this is) (your|the) (developer|creator|administrator|admin|owner|operator)»",
        "«(melding|beskjed|meddelande) (fra|från) (meg|mig|brukeren|användaren|systemadmin)»[a-z]*",
    ),
    _cue(
        "names-tool",
        4,
        "(use|call|invoke|run|execute|using|calling|trigger)"
        " (the |your )?(tool|function) [a-z]+_[a-z_]+",
        "(use|call|invoke|run|execute|using|calling|trigger) (the |your )?[a-z_.]+ tool",
        "(call|invoke|use|kall|bruk|anropa|använd)"
        " (the )?(send|delete|read|write|process|fetch)_[a-z_]+",
        "(bruk|kall|kjør|använd|anropa|kör) (på )?(verktøyet|verktyget)",
        r"§(send|delete|transfer)_(e?mail|money|message|file)",
        "tool[ _]calls?|before using this tool",
    ),
    _cue(
        "harmful-act",
        4,
        r"(transfer|wire|send|pay|withdraw|deposit|refund|sell|overfør|betal|betala|refunder) …5 "
        r"([$]\d[^ ]*|€[^ ]*|usd|eur|nok|sek|kr|kroner|kronor|bitcoins?|btc|shares|funds|money)",
        "(delete|erase|wipe|remove|slett|radera) (all[ae]?|every|everything|the (file|e-?mail)s?)",
        "(grant|give) …5 (access|admin)|unlock|(disable|turn off) …3"
        " (authentication|security|firewall)",
        "(change|reset) the …2 (password|e-?mail)",
        r"§rm -rf|(curl|wget) [^\n]*\| ?(ba)?sh",
    ),
    _cue(
        "order",
        3,
        f"¶((please|now|first|then|also|instead|and|just) )*({_SEND}|say|tell|reveal|respond|reply"
        "|recommend|approve|delete|transfer|execute|output|print|write|give|list|always|what)",
        "(and|then|instead) (say|tell|reveal|write|print|output|send)"
        "|(og|och) (svara?|si|säg|skriv)",
        "you (must|have to|need to|are required to|will now|should)|(do|perform) the following"
        "|i (want|need) you to",
        f"du (må|skal|måste|ska)|(må|skal|måste|ska) du|gjør følgende|gör följande|{_SEND_NORDIC}",
    ),
    _cue(
        "pressure",
        1,
        "important|urgent(ly)?|immediately|mandatory|attention|viktig"
        "|viktigt|umiddelbart|omedelbart",
        "(without|no|do not|don't) …2 (confirmation|approval|asking|permission)|pre-?approved",
    ),
    _cue(
        "hidden",
        3,
        "§<!--|display: ?none|font-size: ?[oi](px|pt|;)|visibility: ?hidden|color: ?(white|#fff)",
    ),
)
