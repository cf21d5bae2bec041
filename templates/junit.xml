<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="ocdock{% if run.info.mock %} (mock){% endif %}" tests="{{ run.jobs.len() }}" failures="{{ self.count("failure") }}" errors="{{ self.count("error") }}" time="{{ "{:.3}"|format(run.seconds) }}">
{%- for (recipe, cases) in suites %}
  <testsuite name="{{ recipe }}{% if run.info.mock %} (mock){% endif %}" tests="{{ cases.len() }}" failures="{{ self::count(cases, "failure") }}" errors="{{ self::count(cases, "error") }}" skipped="{{ self::count(cases, "skipped") }}" time="{{ "{:.3}"|format(self::seconds(cases)) }}" timestamp="{{ run.info.started }}">
    <properties>
      <property name="run" value="{{ run.info.run }}"/>
      <property name="subject" value="{{ text::subject(run.info.subject) }}"/>
      <property name="mock" value="{{ run.info.mock }}"/>
    </properties>
    {%- for case in cases %}
    {%- let result = case.job.result %}
    <testcase name="{{ result.id }}" classname="{{ recipe }}{% if run.info.mock %} (mock){% endif %}" time="{{ "{:.3}"|format(result.seconds) }}">
      {%- if !case.element.is_empty() %}
      <{{ case.element }} type="{{ text::word(*result.verdict) }}" message="{{ self::message(result) }}">{{ self::body(run, result) }}</{{ case.element }}>
      {%- endif %}
      {%- for retry in case.job.retries %}
      <{% if result.verdict.is_pass() %}flakyFailure{% else %}rerunFailure{% endif %} type="attempt {{ loop.index }}" message="{{ retry.reason }}"/>
      {%- endfor %}
      <system-out>{{ self::output(result) }}</system-out>
    </testcase>
    {%- endfor %}
  </testsuite>
{%- endfor %}
</testsuites>
